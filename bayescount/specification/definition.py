"""A model without its rows: all that was resolved from its arguments and the training data."""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from bayescount.data.graphs import Graph
from bayescount.density.layout import Layout
from bayescount.families import Family
from bayescount.formula.design import Design
from bayescount.formula.evaluation import LearnedStates
from bayescount.formula.expression import Expression
from bayescount.formula.parsing import get_trials
from bayescount.priors.assignment import PriorChoices
from bayescount.priors.blocks import TermPriors
from bayescount.terms.base import Term
from bayescount.terms.linear import LinearTerm


class Roles(NamedTuple):
    """The columns that are named outside the formula."""

    exposure: str | None = None
    offset: str | None = None
    frequency: str | None = None
    trials: str | None = None

    @property
    def columns(self) -> list[str]:
        """The columns that have a role."""
        return [name for name in self if name is not None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Definition:
    """The fields are what a saved fit records of its model."""

    formula: str
    dispersion: str | None  # its formula
    family: Family
    roles: Roles
    response: Expression
    response_levels: tuple[str, str] | None  # the names of 0 and 1, for True/False or text
    terms: tuple[Term, ...]
    states: LearnedStates
    choices: PriorChoices
    notes: tuple[str, ...]
    graphs: dict[str, Graph] = field(default_factory=dict)  # by column
    resolved_priors: dict[str, TermPriors] | None = None  # if they no longer follow from the rows
    is_refittable: bool = True  # False if its formula would now give another design

    @functools.cached_property
    def layout(self) -> Layout:
        """The order of the coefficients."""
        return Layout(self.terms)

    @functools.cached_property
    def parameters(self) -> pd.MultiIndex:
        """The (part, term) of each parameter."""
        return self.layout.build_parameter_index()

    @functools.cached_property
    def designs(self) -> dict[str, Design]:
        """The design of each part that has one."""
        return {term.part: term.design for term in self.terms if isinstance(term, LinearTerm)}

    @functools.cached_property
    def trials(self) -> Expression | None:
        """The number of trials in each row, from `trials=` or from a `cbind` response."""
        column = self.roles.trials
        return Expression.from_column(column) if column else get_trials(self.response)

    @property
    def is_glm(self) -> bool:
        """Whether the conventions of R's `glm` apply."""
        return self.family.is_glm and not self.layout.latent_terms and self.dispersion is None

    @functools.cached_property
    def predictor_columns(self) -> list[str]:
        """The data columns that a prediction needs."""
        return self.list_required_columns(with_factors=True, with_trials=True)

    def list_required_columns(self, with_factors: bool, with_trials: bool) -> list[str]:
        """List the columns that rows are read from, with or without those of groups and trials."""
        sides = [design.side for design in self.designs.values()]
        expressions = [x for s in sides for x in (*s.expressions, *s.factors * with_factors)]
        expressions += [self.trials] if self.trials and with_trials else []
        return list(dict.fromkeys(name for x in expressions for name in x.columns))
