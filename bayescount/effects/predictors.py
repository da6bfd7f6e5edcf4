"""The predictors of a model, and interventions on their values."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.errors import ArgumentError, require_choice
from bayescount.formula.columns import (
    convert_to_dates,
    convert_to_factor,
    convert_to_numbers,
    format_level,
    read_column,
)
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.expression import Expression
from bayescount.formula.functions import FACTORS
from bayescount.formula.parsing import LATENT_FUNCTIONS
from bayescount.results import Fit
from bayescount.results.fit import require_fit
from bayescount.specification import Specification
from bayescount.terms.latent import LatentTerm
from bayescount.terms.smooth import SmoothTerm
from bayescount.terms.temporal import TimeTerm

_MAX_DISCRETE_VALUES = 6  # up to this many distinct values, each one is a stratum


class Intervention(NamedTuple):
    """A change to one column: `transform` maps its values to the new ones."""

    column: str
    label: Any
    transform: Callable[[pd.Series], Any]
    is_constant: bool = True


@dataclass(frozen=True, eq=False)
class Variable:
    """A predictor column. `levels` has the baseline first, and is empty if it is numeric."""

    name: str
    column: pd.Series
    frequency: Array
    levels: tuple[str, ...]
    recoded: pd.Categorical | None = None  # each row's level, if the formula bins or renames them

    @property
    def numeric_values(self) -> Array:
        """The values as floats. Dates are in days."""
        return convert_to_numbers(self._values)

    @property
    def labeled_column(self) -> pd.Series:
        """The column, with the values that `levels` name."""
        return self.column if self.recoded is None else pd.Series(self.recoded, name=self.name)

    @property
    def is_date(self) -> bool:
        """Whether it is a date that the model uses as a number."""
        return isinstance(self._values, pd.DatetimeIndex) and not self.levels

    @functools.cached_property
    def _values(self) -> Any:
        return read_column(self.column)

    def convert_numbers(self, numbers: Array) -> list[Any]:
        """Convert floats back to the column's values: numbers or dates."""
        if not self.is_date:
            return numbers.tolist()
        return convert_days(numbers, self._values.tz).tolist()

    def build_interventions(self, values: Any) -> list[Intervention]:
        """Build one intervention for each level or number in `values`."""
        if np.ndim(values) != 1 or not len(values) or len(set(values)) < len(values):
            raise ArgumentError(
                f"The values of {self.name!r} must be a list without repeats, not {values!r}."
            )
        return [
            self._build_level_intervention(x)
            if self.levels
            else self._build_numeric_intervention(x)
            for x in values
        ]

    def build_shift(self, step: float) -> Intervention:
        """Build the intervention that adds `step` to each row's value."""
        label = f"{self.name} {'-' if step < 0 else '+'} {abs(step):.12g}"
        increment = pd.Timedelta(days=step) if self.is_date else float(step)
        return Intervention(self.name, label, lambda x: self._read_quantity(x) + increment, False)

    def _read_quantity(self, column: pd.Series) -> Any:
        values = read_column(column)
        return convert_to_dates(values) if self.is_date else convert_to_numbers(values)

    def get_representative_values(self) -> list[Any]:
        """Return the levels, the distinct values if few, or the 10th, 50th and 90th centiles."""
        if self.levels:
            return list(self.levels)
        if len(values := np.unique(self.numeric_values)) > _MAX_DISCRETE_VALUES:
            probabilities = [0.1, 0.5, 0.9]
            values = np.quantile(
                self.numeric_values, probabilities, method="inverted_cdf", weights=self.frequency
            )
        return self.convert_numbers(np.unique(values))

    def _build_level_intervention(self, value: Any) -> Intervention:
        level = format_level(value)
        if level not in self.levels and self.recoded is not None:
            return self._build_raw_value_intervention(value)
        require_choice(f"level of {self.name!r}:", level, self.levels)
        # Copying a row that has the level keeps the column's type, whatever that is.
        row_index = int(np.argmax(convert_to_factor(read_column(self.labeled_column)) == level))
        return Intervention(
            self.name, level, lambda x: self.column.array.take(np.full(len(x), row_index))
        )

    def _build_raw_value_intervention(self, value: Any) -> Intervention:
        is_text = isinstance(self._values, pd.Categorical)
        levels = tuple(self._values.categories) if is_text else ()
        if isinstance(value, str) and value not in levels:
            require_choice(f"level of {self.name!r}:", value, self.levels)
        return replace(self, levels=levels, recoded=None).build_interventions([value])[0]

    def _build_numeric_intervention(self, value: Any) -> Intervention:
        if self.is_date:
            try:
                date = convert_to_dates(value, self._values.tz)
            except ValueError as error:
                raise ArgumentError(f"A value of {self.name!r} must be a date: {error}") from None
            return Intervention(self.name, date, lambda x: pd.DatetimeIndex([date]).repeat(len(x)))
        require_number(f"A value of {self.name!r}", value)
        return Intervention(self.name, value, lambda x: np.full(len(x), float(value)))


def variables(fit: Fit) -> list[str]:
    """List the columns that have effects: those in the terms of the main or zero part.

    A column that only labels groups, times or areas has none.

    Examples
    --------
    >>> model = bc.Model("art ~ fem * log1p(ment)", bc.datasets.load("biochemists"), "poisson")
    >>> bc.effects.variables(model.fit("mle"))
    ['fem', 'ment']
    """
    model = get_specification(fit)
    exposures = {name for x in model.designs["main"].side.offsets for name in x.columns}
    zero_columns = [name for name in get_term_columns(model, "zero") if name not in exposures]
    return list(dict.fromkeys([*get_term_columns(model, "main"), *zero_columns]))


def get_term_columns(model: Specification, part: str) -> list[str]:
    """Return the columns of the terms of `part`, including its smooths and group-varying slopes.

    A term that a latent term implies, such as the trend of a random walk, adds none.
    """
    if part not in model.designs:
        return []
    side = model.designs[part].side
    predictors = replace(side, terms=side.written_terms).predictors
    return [name for x in predictors for name in x.columns]


def get_label_columns(model: Specification) -> dict[str, LatentTerm]:
    """Map each column that labels times, series or areas to a term that it does so for."""
    return {
        name: term
        for term in model.layout.latent_terms
        if is_labeled(term)
        for expression in term.syntax.variables
        for name in expression.columns
    }


def is_labeled(term: LatentTerm) -> bool:
    """Whether the variables of `term` label times, series or areas."""
    return LATENT_FUNCTIONS.get(term.syntax.function, False)


def is_in_terms(model: Specification, name: str) -> bool:
    """Whether the column `name` is a predictor in any part."""
    return any(name in get_term_columns(model, part) for part in model.designs)


def get_focal_variable(model: Specification, name: str) -> Variable:
    """Return the variable whose effect is asked for. Raise ArgumentError if it is only a label."""
    variable = get_variable(model, name)
    is_group = any(name in get_grouping_columns(model, part) for part in model.designs)
    if (term := get_label_columns(model).get(name)) and not (is_group or is_in_terms(model, name)):
        hint = (
            "Use fit.group_effects() or plots.plot_series, or add a trend to the formula."
            if isinstance(term, TimeTerm)
            else "Use fit.group_effects() or plots.plot_map."
        )
        raise ArgumentError(
            f"{name!r} only labels the levels of {term.syntax.name}, so it is not a predictor with "
            f"an effect. {hint}"
        )
    return variable


def get_grouping_columns(model: Specification, part: str) -> list[str]:
    """Return the columns that define the grouping factors of `part`."""
    factors = model.designs[part].side.factors if part in model.designs else []
    return [name for expression in factors for name in expression.columns]


def get_variable(model: Specification, name: str) -> Variable:
    """Return the predictor `name` as a Variable. A numeric column inside `C()` is a factor."""
    predictor_names = model.predictor_columns
    if not predictor_names:
        raise ArgumentError(f"The model {model.formula!r} has no predictors, and so no effects.")
    require_choice("predictor", name, predictor_names)
    column = model.data[name].iloc[model.row_indices]
    values = read_column(column)
    designs = [
        *model.designs.values(),
        *(design for term in model.layout.latent_terms for design in term.designs),
    ]
    using_expressions = {
        x for design in designs for x in design.side.expressions if name in x.columns
    }
    factors = [item for design in designs for item in design.levels.items()]
    factors += [
        (term.syntax.get_expression("by"), term.by_levels)
        for term in model.layout.latent_terms
        if isinstance(term, SmoothTerm) and term.by_levels
    ]
    for expression, levels in factors:
        inner = expression
        while inner.function in FACTORS:
            inner = inner.argument
        is_plain_column = inner == Expression.from_column(name)
        if is_plain_column and set(levels) == set(convert_to_factor(values).categories):
            return Variable(name, column, model.frequency, levels)
        if is_plain_column or (
            using_expressions == {expression}
            and inner.function == "cut"
            and inner.columns == [name]
        ):
            recoded = Evaluator(column.to_frame(), model.states).read_levels(expression)
            return Variable(name, column, model.frequency, levels, recoded)
    term = get_label_columns(model).get(name)
    is_time = isinstance(term, TimeTerm) and name in term.syntax.arguments[0].columns
    is_group = any(name in get_grouping_columns(model, x) for x in model.designs)
    is_label = (is_group or (term is not None and not is_time)) and not is_in_terms(model, name)
    is_factor = is_label or isinstance(values, pd.Categorical) or values.dtype == bool
    return Variable(
        name,
        column,
        model.frequency,
        tuple(convert_to_factor(values).categories) if is_factor else (),
    )


def build_strata(
    model: Specification, by: Any, focal_variable: str
) -> list[tuple[Intervention, ...]]:
    """Build the interventions of each stratum. `by` is a name, or a dict {name: values}."""
    if by is None:
        return [()]
    name, values = read_by(by)
    if name == focal_variable:
        raise ArgumentError(f"by must name a predictor other than {focal_variable!r}.")
    variable = get_variable(model, name)
    return [
        (intervention,)
        for intervention in variable.build_interventions(
            variable.get_representative_values() if values is None else values
        )
    ]


def read_by(by: Any) -> tuple[str, Any]:
    """Split the argument `by` into the name of a column and its values, which may be None."""
    if isinstance(by, Mapping) and len(by) == 1:
        return next(iter(by.items()))
    if not isinstance(by, str):
        raise ArgumentError(
            f"by takes the name of one predictor, or a dict like {{'age': [20, 60]}}, not {by!r}."
        )
    return by, None


def build_index(
    stratum_list: list[tuple[Intervention, ...]], labels: list[Any], name: str
) -> pd.Index:
    """Build a table index with `labels` nested within each stratum."""
    if not stratum_list[0]:
        return pd.Index(labels, name=name)
    levels = [[stratum[0].label for stratum in stratum_list], labels]
    # With levels in order of appearance, `.loc[level]` raises no warning about sorting.
    codes = np.indices((len(stratum_list), len(labels))).reshape(2, -1)
    return pd.MultiIndex(levels, codes, names=[stratum_list[0][0].column, name])


def format_label(label: Any) -> str:
    """Format a level, number or date as a table label."""
    return format_level(label) if isinstance(label, str | pd.Timestamp) else f"{label:.12g}"


def convert_days(days: Array, timezone: Any) -> pd.DatetimeIndex:
    """Convert days since 1970-01-01 to dates, to the nearest second."""
    seconds = np.round(days * 86_400).astype(np.int64)
    return pd.to_datetime(seconds, unit="s", utc=True).tz_convert(timezone)


def build_evaluator(model: Specification) -> Evaluator:
    """Build an evaluator of the rows of the fit."""
    return Evaluator(model.data[model.predictor_columns].iloc[model.row_indices], model.states)


def require_number(argument_name: str, value: Any) -> None:
    """Raise ArgumentError unless `value` is a finite scalar."""
    if np.ndim(value) or np.asarray(value).dtype.kind not in "iuf" or not np.isfinite(value):
        raise ArgumentError(f"{argument_name} must be a finite number, not {value!r}.")


def get_specification(fit: Fit) -> Specification:
    """Return the specification of `fit`. Raise ArgumentError if it is not a Fit."""
    return require_fit(fit, "An effect or a plot")._specification
