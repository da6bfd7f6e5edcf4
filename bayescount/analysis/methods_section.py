"""A paragraph for the methods section of a paper."""

from importlib.metadata import version
from typing import NamedTuple

import pandas as pd

from bayescount.analysis.explanations import join_with_and
from bayescount.analysis.revision import FormulaChange
from bayescount.analysis.revision_explanations import format_gain
from bayescount.analysis.selection import ELPD_THRESHOLD, THRESHOLD_TEXT, list_family_failures
from bayescount.analysis.structure import STRUCTURE_ROWS, StructureColumns
from bayescount.checks.result import SIGNIFICANCE_LEVEL
from bayescount.formula.parsing import format_term_name
from bayescount.report.tables import format_intervals
from bayescount.results import Fit
from bayescount.results.fit import require_posterior
from bayescount.samplers.psis import MAX_K
from bayescount.specification import Specification

_FAMILY_LABELS = {
    "betabinomial": "beta-binomial",
    "poisson": "Poisson",
    "negbinomial": "negative binomial",
    "negbinomial1": "linear-variance negative binomial",
    "genpoisson": "generalised Poisson",
    "compoisson": "Conway-Maxwell-Poisson",
}
_PREFIX_LABELS = {"truncated": "zero-truncated", "zero_inflated": "zero-inflated"}
_SAMPLER_LABELS = {
    "independence": "independence Metropolis-Hastings",
    "gibbs": "Metropolis-within-Gibbs sampling",
    "hmc": "Hamiltonian Monte Carlo",
    "nuts": "the No-U-Turn sampler",
    "latent": "a Markov chain sampler for latent Gaussian models",
}
_TERM_LABELS = {
    "s": "a penalised cubic regression spline",
    "te": "a tensor product of penalised cubic regression splines",
    "ar1": "a stationary first-order autoregressive effect",
    "rw": "a random walk",
    "icar": "an intrinsic conditional autoregressive effect",
    "bym2": "a BYM2 spatial effect (Riebler et al., 2016)",
}


class MethodsContent(NamedTuple):
    """What the paragraph describes. `fit` is the recommended one, and `checks` are its own."""

    fit: Fit
    checks: pd.DataFrame
    comparison: pd.DataFrame
    failed_families: list[str]
    unsampled_families: list[str]
    columns: StructureColumns
    change: FormulaChange | None
    row_count: int


def format_family_name(family: str) -> str:
    """Convert a family identifier to its name in prose, such as ``zero-inflated Poisson``."""
    prefix, _, base = family.rpartition("_")
    return f"{_PREFIX_LABELS.get(prefix, prefix)} {_FAMILY_LABELS.get(base, base)}".strip()


def build_methods_paragraph(content: MethodsContent) -> str:
    """Describe the data, priors, sampling, checks and selection of the recommended fit."""
    fit, comparison, failures = content.fit, content.comparison, content.failed_families
    model = fit._specification
    sentences = [
        f"We modelled {model.response.name} by Bayesian {format_family_name(fit.family)} "
        f"regression with a {model.family.link.name} link ({_describe_terms(model)}), using "
        f"bayescount {version('bayescount')}.",
        _describe_latent_terms(model),
        _describe_revision(content.change) if content.change else "",
        _describe_data(model, content.row_count),
        _describe_priors(model),
        _describe_sampling(fit),
        _describe_checks(content),
        _describe_screening(content.unsampled_families, len(comparison)),
        _describe_selection(comparison, fit.family),
        f"We could not fit the {_format_model_names(failures)}." if failures else "",
        "We report posterior medians with central 95% credible intervals. Effects compare "
        "predictions that are averaged over the observations within each draw.",
    ]
    return " ".join(filter(None, sentences))


def _describe_terms(model: Specification) -> str:
    terms = [model.formula]
    terms += [f"{role}: {name}" for role, name in model.roles._asdict().items() if name]
    if "zero" in model.designs:
        side = model.designs["zero"].side
        names = [format_term_name(term) for term in side.written_terms if term]
        names += [f"offset({x.name})" for x in side.offsets] + [x.name for x in side.latent]
        terms.append(f"logit of the zero part's probability: {' + '.join(names) or 'constant'}")
    if model.dispersion:
        terms.append(f"log dispersion {model.dispersion.strip()}")
    return "; ".join(terms)


def _describe_latent_terms(model: Specification) -> str:
    calls = (call for design in model.designs.values() for call in design.side.calls)
    labels = {x.name: _TERM_LABELS[x.function] for x in calls if x.function in _TERM_LABELS}
    clauses = [f"{name} is {label}" for name, label in labels.items()]
    return f"Here {join_with_and(clauses)}." if clauses else ""


def _describe_revision(change: FormulaChange) -> str:
    sentences = [
        f"This formula was chosen from the data. We first fitted {change.original.formula} by "
        f"{format_family_name(change.original.family)} regression, added "
        f"{join_with_and(change.terms)} in response to failed checks of its structure, and chose "
        "the family again.",
        f"That improved leave-one-out prediction by {format_gain(change)}; the intervals do not "
        "allow for this revision.",
    ]
    changes = change.effect_changes
    if len(changes):
        before, after = (format_intervals(changes[name]) for name in ("original", "revised"))
        clauses = [f"{name} was {before[name]} and is {after[name]}" for name in changes.index]
        sentences.append(
            "Of the effects (ratios of average predictions, with 95% intervals), "
            f"{'; '.join(clauses)}.".replace("\u00a0", " ")
        )
    return " ".join(sentences)


def _describe_data(model: Specification, row_count: int) -> str:
    sentence = f"The analysis used {model.nobs:,} observations"
    if not (dropped_count := row_count - len(model.y)):
        return f"{sentence}."
    cause = "missing values" + " or a frequency of 0" * bool(model.roles.frequency)
    return f"{sentence}, after excluding {dropped_count:,} of {row_count:,} rows for {cause}."


def _describe_priors(model: Specification) -> str:
    if model.choices.is_flat:
        return "All priors were flat."
    defaults = "the package's weakly informative defaults"
    block_labels = {
        "main_scaled": "slopes standardised by a robust scale",
        "main_levels": "the centred effects of factor levels",
    }
    default_priors = [
        f"{x.prior} on {block_labels[x.name]}"
        for x, _ in model.parameterization.blocks
        if x.name in block_labels
    ]
    latent_priors = dict.fromkeys(
        f"{block.prior} on {model.parameters[indices[0]][1]}"
        for term in model.layout.latent_terms
        if not term.is_group
        for block, indices in model.parameterization.blocks
        if block.name.startswith(f"{term.name}_parameter")
        and model.parameters[indices[0]] not in model.choices.given
    )
    default_priors += latent_priors
    if default_priors:
        defaults += f", with {join_with_and(default_priors)}"
    user_priors = [
        f"{prior} for {term if part == 'main' else f'{term} ({part} part)'}"
        for (part, term), prior in model.choices.given.items()
    ]
    prefix = f"{join_with_and(user_priors)}, and otherwise " if user_priors else ""
    return f"Priors were {prefix}{defaults}."


def _describe_sampling(fit: Fit) -> str:
    sampling, summary = require_posterior(fit, "A report").sampling, fit.summary()
    chains, draws, _ = sampling.coefficients.shape
    ess = summary[["ess_bulk", "ess_tail"]].min(axis=None, skipna=False)
    return (
        f"We drew {chains} chain{'s' * (chains > 1)} of {draws:,} posterior draws by "
        f"{_SAMPLER_LABELS[sampling.sampler]} (seed {fit.random_seed}); the largest R-hat was "
        f"{summary['r_hat'].max(skipna=False):.3f} and the smallest effective sample size "
        f"{ess:,.0f}."
    )


def _describe_checks(content: MethodsContent) -> str:
    checks, columns = content.checks, content.columns
    informative = checks.index[checks["passed"].notna()].tolist()
    graphs = content.fit._specification.graphs
    scopes = {
        "autocorrelation": f" over {columns.time}" if columns.time else " in row order",
        "clustering": f" by {', '.join(columns.groups)}",
        "spatial correlation": f" over {', '.join(graphs)}",
    }
    distribution = [name for name in informative if name not in STRUCTURE_ROWS]
    structure = [name + scopes.get(name, "") for name in informative if name in STRUCTURE_ROWS]
    methods = [
        f"{method} of {join_with_and(names)}"
        for method, names in (("predictive checks", distribution), ("score tests", structure))
        if names
    ]
    sentences = []
    if not distribution:
        sentences.append("Predictive checks of the distribution are uninformative for these data.")
    if methods:
        has_columns = columns.time or columns.groups or graphs
        adjustment = "Holm's and Bonferroni's adjustments" if has_columns else "Holm's adjustment"
        sentences.append(
            f"Fit was assessed by {', and by '.join(methods)}, at the {SIGNIFICANCE_LEVEL:.0%} "
            f"level with {adjustment}."
        )
    if failed_checks := content.comparison.loc[content.fit.family, "failed"]:
        sentences.append(f"The model failed on {join_with_and(failed_checks.split(', '))}.")
    elif methods:
        sentences.append("The model failed none.")
    return " ".join(sentences)


def _describe_screening(families: list[str], sampled_count: int) -> str:
    if not families:
        return ""
    sentence = f"We ruled out the {_format_model_names(families)} by AIC at the posterior mode"
    if sampled_count > 1:
        return f"{sentence}."
    return (
        f"{sentence}, where ours was the simplest within {2 * ELPD_THRESHOLD} of the lowest found "
        "without a hurdle. The intervals do not allow for this choice."
    )


def _describe_selection(comparison: pd.DataFrame, name: str) -> str:
    if len(comparison) == 1:
        return ""
    rule = f"failed no check of the distribution and was not behind the best by {THRESHOLD_TEXT}"
    outcome = (
        f"There was no model that {rule}, so we report the one with the highest elpd."
        if list_family_failures(comparison.loc[name, "failed"])
        else f"We chose the model with the fewest parameters that {rule}."
    )
    unreliable = comparison.index[comparison["max_pareto_k"] > MAX_K].tolist()
    caveat = (
        f" Some Pareto k exceeded {MAX_K} under the {_format_model_names(unreliable)}."
        if unreliable
        else ""
    )
    other_models = _format_model_names(comparison.index.drop(name).tolist())
    return (
        f"We compared it with the {other_models} by the expected log "
        "predictive density (elpd) from Pareto-smoothed leave-one-out cross-validation (Vehtari, "
        f"Gelman and Gabry, 2017).{caveat} {outcome} The intervals do not allow for this choice."
    )


def _format_model_names(families: list[str]) -> str:
    return f"{join_with_and(map(format_family_name, families))} model{'s' * (len(families) > 1)}"
