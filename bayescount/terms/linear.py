"""Fixed coefficients: the columns of a part's design, or a constant theta."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayescount.data.row_batch import RowBatch
from bayescount.families import Family
from bayescount.formula.design import Design
from bayescount.priors.blocks import PriorBlock, TermPriors
from bayescount.priors.distributions import Prior
from bayescount.terms.base import POSITIVE, ParameterSpec, Term, TrainingData

DEFAULT_SLOPE = Prior("StudentT", nu=4, mu=0, sigma=2.5)
DEFAULT_LEVEL = Prior("Normal", mu=0, sigma=4)  # wider than a slope's scale, as its tails are light
DEFAULT_ZERO_INTERCEPT = Prior("Logistic", mu=0, s=1)


@dataclass(frozen=True, eq=False)
class LinearTerm(Term):
    """All the columns of one part that have a fixed coefficient."""

    design: Design

    def get_parameter_specs(self) -> list[ParameterSpec]:
        return [
            ParameterSpec(x.name, is_hidden=x.term in self.design.side.hidden)
            for x in self.design.columns
        ]

    def build_priors(self, data: TrainingData) -> TermPriors:
        """A default is on a standardised coefficient, and a user's prior on a raw one."""
        part, intercept_prior = self.part, self._build_intercept_prior(data)
        given = [data.choices.given.get((part, name)) for name in self.design.names]
        is_given = np.array([prior is not None for prior in given], dtype=bool)
        standard = data.standardize_design(part, self.design, data.rows.matrices[part], is_given)

        to_working = standard.build_working_transform(is_given)
        basis = standard.basis
        matrix = standard.matrix
        if is_given.any():
            from_working = sparse.csc_array(np.linalg.inv(to_working))  # nearly diagonal
            basis = np.where(is_given[:, None], np.eye(len(given)), basis @ from_working)
            matrix = matrix @ from_working
        start = to_working @ (dict(intercept_prior.parameters)["mu"] * standard.is_intercept)
        unit = np.where(is_given, 1 / standard.scale, 1.0)

        defaults = {
            "centred": (standard.is_intercept, intercept_prior),
            "scaled": (~standard.is_intercept & ~standard.is_level_contrast, DEFAULT_SLOPE),
            "levels": (standard.is_level_contrast, DEFAULT_LEVEL),
        }
        masks = {
            label: (mask & ~is_given, Prior("Flat") if data.choices.is_flat else prior)
            for label, (mask, prior) in defaults.items()
        }
        for number, prior in enumerate(dict.fromkeys(filter(None, given)), start=1):
            masks[f"given_{number}"] = (np.array([x == prior for x in given]), prior)
        blocks = tuple(
            PriorBlock(f"{part}_{label}", part, x, prior, label not in defaults, unit[x], start[x])
            for label, (mask, prior) in masks.items()
            if len(x := np.flatnonzero(mask))
        )
        return TermPriors(blocks, basis, matrix)

    def _build_intercept_prior(self, data: TrainingData) -> Prior:
        """The default prior of the linear predictor at the centre of the columns."""
        if self.part == "dispersion":
            return Prior("Normal", mu=data.family.theta_prior[0], sigma=data.family.theta_prior[1])
        if self.part == "zero":
            return DEFAULT_ZERO_INTERCEPT
        return Prior("StudentT", nu=4, mu=estimate_intercept(data.family, data.rows), sigma=2.5)


@dataclass(frozen=True, eq=False)
class ThetaTerm(Term):
    """A dispersion that all rows share. Its coefficient is log(theta)."""

    def get_parameter_specs(self) -> list[ParameterSpec]:
        return [ParameterSpec("theta", POSITIVE)]

    def build_priors(self, data: TrainingData) -> TermPriors:
        given, (mu, sigma) = data.choices.given.get((self.part, "theta")), data.family.theta_prior
        default = (
            Prior("HalfFlat") if data.choices.is_flat else Prior("LogNormal", mu=mu, sigma=sigma)
        )
        prior, indices, unit, start = given or default, np.arange(1), np.ones(1), np.zeros(1)
        block = PriorBlock("theta", self.part, indices, prior, bool(given), unit, start, True)
        return TermPriors((block,), np.eye(1))


def estimate_intercept(family: Family, rows: RowBatch) -> float:
    """Estimate the main part's intercept roughly, from the overall rate."""
    event_count = rows.frequency @ rows.response + 0.5
    offset = rows.offsets.get("main", np.zeros(rows.row_count))
    if family.has_trials:
        trials = rows.frequency * (1 if rows.trials is None else rows.trials)
        proportion = event_count / (trials.sum() + 1)
        return float(family.link.apply(proportion) - np.average(offset, weights=trials))
    maximum = offset.max()
    return float(np.log(event_count / (rows.frequency @ np.exp(offset - maximum))) - maximum)
