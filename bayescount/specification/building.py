"""Validating a user's arguments and data, and building a specification from them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from bayescount.data.graphs import read_graphs
from bayescount.data.selection import find_complete_rows, find_occurring_rows
from bayescount.data.validation import check_exposure, read_response, read_trials
from bayescount.errors import ArgumentError, DataWarning, FormulaError, emit_warning, require_choice
from bayescount.families import Family
from bayescount.formula.columns import (
    check_text_column,
    convert_to_frame,
    require_columns,
    select_columns,
)
from bayescount.formula.design import Design
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.expression import Expression
from bayescount.formula.functions import FACTORS
from bayescount.formula.parsing import Side, get_trials, list_referenced_columns, parse_formula
from bayescount.priors.assignment import Priors, ScalarRanges, resolve_prior_keys
from bayescount.priors.standardization import check_magnitudes
from bayescount.specification import offsets
from bayescount.specification.aliases import check_implied_terms, learn_design
from bayescount.specification.definition import Definition, Roles
from bayescount.specification.sides import assign_sides
from bayescount.specification.specification import Specification, attach_rows
from bayescount.terms.base import CORRELATION, Term
from bayescount.terms.group import GroupTerm
from bayescount.terms.latent import TERM_TYPES, LatentTerm
from bayescount.terms.linear import LinearTerm, ThetaTerm


def build_specification(
    formula: str,
    data: Any,
    family: Family,
    roles: Roles,
    priors: Priors,
    missing: str,
    dispersion: str | None = None,
    graphs: Mapping[str, Any] | None = None,
) -> Specification:
    """Validate all that can be validated before a fit, and learn the terms from `data`."""
    require_choice("value for missing", missing, ("drop", "error"))
    _check_roles(roles, family)
    frame = convert_to_frame(data)
    parsed = parse_formula(formula, list(frame.columns), reserved=roles.columns)
    trials_expression = _find_trials(parsed.response, roles, family)
    sides = assign_sides(parsed, dispersion, family, roles, list(frame.columns))

    factors = [x for side in sides.values() for x in side.factors]
    expressions = [parsed.response, *(x for s in sides.values() for x in s.expressions), *factors]
    names = [name for expression in expressions for name in expression.columns]
    columns = select_columns(frame, list(dict.fromkeys([*names, *roles.columns])))
    row_indices, notes = find_complete_rows(columns, missing)
    row_indices, frequency = find_occurring_rows(columns, row_indices, roles.frequency)
    if len(row_indices) < len(columns):
        columns = columns.iloc[row_indices]
    _check_text_columns(list(sides.values()), columns)

    graphs = read_graphs(graphs, frame)
    training = Evaluator(columns, frequency=frequency if roles.frequency else None, graphs=graphs)
    if roles.exposure:
        check_exposure(roles.exposure, training)
    trials = read_trials(trials_expression, training) if trials_expression else None
    y, levels = read_response(parsed.response, training, family, trials)
    for part, syntax in [(part, x) for part, side in sides.items() for x in side.latent]:
        sides[part] = TERM_TYPES[syntax.function].add_fixed_terms(syntax, sides[part], training)
    for side in sides.values():
        check_implied_terms(side, training)
    designs = {part: learn_design(side, training) for part, side in sides.items()}
    for part, design in designs.items():
        if not (design.columns or design.side.latent):
            raise FormulaError(f"The {part} part has no terms. Write 1 for an intercept alone.")
    notes += offsets.check_offset_scales(sides, training, family, y, frequency)
    if family.zero_depends_on_exposure and parsed.zero is None:
        designs["zero"] = offsets.add_free_offsets(designs["zero"], sides["main"].offsets, training)
    elif family.zero_depends_on_exposure:
        offsets.check_hurdle_offset_sign(sides, training)
        notes += offsets.describe_omitted_offsets(sides)

    latent_terms = [
        term
        for part, side in sides.items()
        for syntax in side.latent
        for term in TERM_TYPES[syntax.function].learn(part, syntax, training)
    ]
    notes += _describe_aliases([*designs.values(), *(x for t in latent_terms for x in t.designs)])
    notes += dict.fromkeys(note for term in latent_terms for note in term.collect_notes(training))
    terms = assemble_terms(family, designs, _disambiguate_labels(latent_terms))
    definition = Definition(
        formula=formula,
        dispersion=dispersion,
        family=family,
        roles=roles,
        response=parsed.response,
        response_levels=levels,
        terms=terms,
        states=training.states,
        choices=resolve_prior_keys(priors, designs, get_scalar_ranges(terms)),
        notes=tuple(notes),
        graphs=graphs,
    )
    model = attach_rows(definition, frame, row_indices, y, frequency, training)
    for part, matrix in model.rows.matrices.items():
        check_magnitudes(designs[part].names, matrix)
    for term in model.layout.group_terms:
        check_magnitudes(term.column_names, model.rows.latent[term.name].values[0].T)
    for note in notes:
        emit_warning(note, DataWarning)
    return model


def assemble_terms(
    family: Family, designs: dict[str, Design], latent_terms: Iterable[LatentTerm]
) -> tuple[Term, ...]:
    """Order a model's terms, and give each a unique name."""
    terms: dict[str, Term] = {
        part: LinearTerm(part, designs[part]) if part in designs else ThetaTerm(part)
        for part in family.parts
    }
    names: Counter[str] = Counter()
    for term in latent_terms:
        name = f"{term.part}_{term.label}".replace("/", "_")
        while name in terms:
            name += "_"
        terms[name] = term
        names.update(spec.name for spec in term.get_parameter_specs())
    if duplicates := [name for name, count in names.items() if count > 1]:
        raise FormulaError(
            f"Two terms both have {duplicates[0]}. Keep one; (0 + x | g) omits a group's intercept."
        )
    return tuple(replace(term, name=name) for name, term in terms.items())


def _disambiguate_labels(terms: list[LatentTerm]) -> list[LatentTerm]:
    """Show the options in the labels of terms such as `s(t) + s(t, period=12)`."""
    counts = Counter((term.part, term.label) for term in terms)
    return [
        replace(term, syntax=replace(term.syntax, shows_options=True))
        if counts[term.part, term.label] > 1 and not term.is_group
        else term
        for term in terms
    ]


def get_scalar_ranges(terms: Iterable[Term]) -> ScalarRanges:
    """Return the range of each parameter that multiplies no column and can be given a prior."""
    return {
        (term.summary_part, name): (domain.lower, domain.upper)
        for term in terms
        for name, domain, *_ in term.get_parameter_specs()
        if domain and not (domain is CORRELATION and isinstance(term, GroupTerm))
    }


def require_named_columns(model: Specification) -> None:
    """Reject a misspelt name in `. - name`, which would remove nothing.

    `build_specification` cannot, because the refit of a loaded fit has only the used columns.
    """
    frame = model.data
    names = list_referenced_columns([model.formula, model.dispersion], frame.columns)
    require_columns(frame, names)


def _check_roles(roles: Roles, family: Family) -> None:
    for role, name in roles._asdict().items():
        if name is not None and not (isinstance(name, str) and name):
            raise ArgumentError(
                f"{role}= takes the name of a column, so that new data can supply it; it received "
                f"a {type(name).__name__}. Add the values to the data frame, and pass their name."
            )
    if roles.trials and not family.has_trials:
        raise ArgumentError(
            f"A {family.name} model has no trials. Use the binomial family, or name "
            f"{roles.trials!r} in exposure= to model a rate."
        )
    if roles.exposure and family.has_trials and family.link.name != "cloglog":
        raise ArgumentError(
            f"Exposure does not scale a probability under the {family.link.name} link. Use "
            "link='cloglog' for time at risk, or trials= for the size of a group."
        )


def _find_trials(response: Expression, roles: Roles, family: Family) -> Expression | None:
    implied = get_trials(response)
    if implied and roles.trials:
        raise ArgumentError(f"{response.source} gives the trials already. Leave out trials=.")
    if implied and not family.has_trials:
        raise FormulaError(
            f"{response.source} counts successes and failures, but a {family.name} model has no "
            "trials. Use the binomial or betabinomial family."
        )
    return Expression.from_column(roles.trials) if roles.trials else implied


def _describe_aliases(designs: list[Design]) -> list[str]:
    """One note on all the columns that were dropped, if any were."""
    dropped = dict.fromkeys(x.aliases.describe_columns() for x in designs if x.aliases)
    note = (
        f"Dropped the aliased column(s) {'; '.join(dropped)}, as R does: a combination of levels "
        "never occurs or has too few rows, or one factor is nested in another. The other "
        "coefficients absorb them."
    )
    return [note] if dropped else []


def _check_text_columns(sides: list[Side], columns: pd.DataFrame) -> None:
    is_text = {name: dtype.kind not in "biufmM" for name, dtype in columns.dtypes.items()}
    predictors = [x for side in sides for x in side.predictors]
    labels = [x for side in sides for x in (*side.factors, *side.labels)]
    for expression in dict.fromkeys([*predictors, *labels]):
        is_factor = expression.function in FACTORS or expression not in predictors
        for name in filter(is_text.get, expression.columns):
            check_text_column(columns[name], declared_factor=is_factor)
