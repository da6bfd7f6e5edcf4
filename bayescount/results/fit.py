"""The fit that users hold."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayescount.arrays import Array
from bayescount.arrays.memory import require_memory
from bayescount.errors import ArgumentError, require_choice, require_integer
from bayescount.estimates.base import Estimate
from bayescount.estimates.draws import Draws
from bayescount.estimates.mode import Mode
from bayescount.export import arviz, netcdf
from bayescount.progress import show_progress
from bayescount.results import (
    deviance,
    influence,
    pointwise,
    prediction,
    residuals,
    simulation,
    summary,
)
from bayescount.results.display import Printout, describe_model
from bayescount.results.smooths import build_smooth_table
from bayescount.specification import Specification

if TYPE_CHECKING:
    from xarray import DataTree


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model: a mode with its standard errors, or draws. `Model.fit` makes one.

    Examples
    --------
    >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson").fit("mle")
    >>> round(fit.aic, 1)
    2484.5
    """

    _estimate: Estimate
    random_seed: int | None = None  # the seed that reproduces the draws
    path: pd.DataFrame | None = None  # the steps by which `classical.step` reached this model

    @property
    def method(self) -> str:
        """``"mle"``, ``"map"``, ``"posterior"`` or ``"prior"``."""
        return self._estimate.method

    @property
    def formula(self) -> str:
        """The model's formula."""
        return self._specification.formula

    @property
    def family(self) -> str:
        """The name of the model's family."""
        return self._specification.family.name

    @property
    def sampler(self) -> str | None:
        """The sampler whose draws were kept, or ``"pymc"`` for given draws. None for a mode."""
        return self._estimate.sampler

    @property
    def sampler_reason(self) -> str | None:
        """Why that sampler's draws were kept. None for a mode."""
        return self._estimate.sampler_reason

    @property
    def notes(self) -> list[str]:
        """The warnings that the model and its fit gave."""
        messages = [message for message, _ in self._estimate.collect_warnings()]
        return [*self._specification.notes, *messages]

    def summary(self, ci_prob: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """Tabulate the parameters, indexed by ``(part, term)``.

        Parameters
        ----------
        ci_prob : float
            The probability of the interval.
        exponentiate : bool
            Turn coefficients and their limits into rate or odds ratios, and omit `se`.

        Returns
        -------
        DataFrame
            `estimate` (the mode, or the median of the draws), `se`, `lower`, `upper`; then
            `statistic` and `p_value` for a mode, or `ess_bulk`, `ess_tail` and `r_hat` for draws.

        Examples
        --------
        >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson").fit("mle")
        >>> fit.summary(exponentiate=True)["estimate"].round(2).tolist()
        [21.23, 0.57]
        """
        return summary.build_summary(self._estimate, ci_prob, exponentiate)

    def coef(self, part: str = "main") -> pd.Series:
        """The estimates of one part, by term."""
        layout = self._specification.layout
        require_choice("part", part, layout.names)
        values = layout.to_summary_scale(self._estimate.center)[layout.part_slices[part]]
        estimates = pd.Series(values, pd.Index(layout.names[part], name="term"), name="estimate")
        return estimates[layout.is_shown[layout.part_slices[part]]]

    def group_effects(self, ci_prob: float = 0.95) -> pd.DataFrame:
        """The effect of each group, time and area, indexed by ``(part, factor, level, term)``.

        A mode gives conditional modes, whose `se` includes the uncertainty of the parameters.

        Examples
        --------
        >>> cbpp = bc.datasets.load("cbpp")
        >>> fit = bc.Model("incidence ~ (1 | herd)", cbpp, "binomial", trials="size").fit("mle")
        >>> fit.group_effects().shape
        (15, 4)
        """
        return summary.build_effect_table(self._estimate, ci_prob)

    @property
    def nobs(self) -> int:
        """The number of observations, with each row counted by its frequency."""
        return self._specification.nobs

    @property
    def loglik(self) -> float:
        """The maximised log-likelihood."""
        self._specification.family.require_distribution("A likelihood")
        return require_mle(self, "The log-likelihood").optimum.loglik

    @property
    def aic(self) -> float:
        """Akaike's criterion: -2 loglik + 2 k, for k parameters, theta among them."""
        return -2 * self.loglik + 2 * len(self._specification.parameters)

    @property
    def bic(self) -> float:
        """Schwarz's criterion: -2 loglik + k log(nobs)."""
        return -2 * self.loglik + math.log(self.nobs) * len(self._specification.parameters)

    @functools.cached_property
    def deviance(self) -> float:
        """Twice the log-likelihood's distance below that of a perfect fit, at the fitted theta."""
        return deviance.compute_deviance(
            self._specification, self._get_glm_coefficients("deviance")
        )

    @functools.cached_property
    def null_deviance(self) -> float:
        """The deviance with the intercept and offsets alone."""
        return deviance.compute_null_deviance(
            self._specification, self._get_glm_coefficients("null deviance")
        )

    @property
    def df_resid(self) -> int:
        """Observations less parameters. As in R's `glm.nb`, a GLM's theta is not counted."""
        return self._specification.df_resid

    @property
    def scale(self) -> float:
        """The factor on the family's variance: Pearson's statistic over df_resid if quasi, or 1."""
        return deviance.estimate_scale(self._specification, self._estimate.center)

    def predict(
        self,
        newdata: Any = None,
        kind: str = "mean",
        ci_prob: float = 0.95,
        *,
        groups: str = "fitted",
    ) -> pd.DataFrame:
        """Predict for the rows of `newdata`, or for those of the fit.

        Parameters
        ----------
        newdata : DataFrame, optional
            It supplies its own exposure, offsets and trials. A row with a missing value gets NaN.
        kind : {"mean", "mu", "zero", "link", "observation"}
            `mean` is the expected response, with the zero part, truncation and trials included.
            `mu` is the main part's mean or probability alone, and `link` its linear predictor.
            `zero` is the zero part's probability. `observation` is the median and the interval of
            a new response, from 4,000 or more simulations that include the uncertainty of the
            parameters.
        ci_prob : float
            The probability of the interval.
        groups : {"fitted", "new", "average", "typical"}
            In a model with groups. `fitted` uses each row's own group, and takes an unseen one to
            be new. `new` predicts for one new group, with the uncertainty of its effects.
            `average` is the population's average over groups, and `typical` a group whose effects
            are 0. Only `fitted` needs the grouping column.

        Returns
        -------
        DataFrame
            `estimate`, `lower` and `upper`, with the index of the data. A mode's limits come from
            the delta method on the scale of the link.

        Examples
        --------
        >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson").fit("mle")
        >>> fit.predict(pd.DataFrame({"Eth": ["N"]})).round(1)
           estimate  lower  upper
        0      12.2   11.4   13.0
        """
        with show_progress():
            return prediction.predict_rows(self._estimate, newdata, kind, ci_prob, groups)

    def predict_pmf(
        self, newdata: Any = None, values: Any = None, *, groups: str = "fitted"
    ) -> pd.DataFrame:
        """The probability of each of `values` in each row: over the draws, or at the estimate.

        `values` runs by default up to the largest response, or the most trials. `groups` is as in
        `predict`; a new group's probabilities average 4,000 draws of its effects.

        Examples
        --------
        >>> fit = bc.Model("art ~ 1", bc.datasets.load("biochemists"), "poisson").fit("mle")
        >>> fit.predict_pmf(values=[0, 1]).round(3).iloc[0].tolist()
        [0.184, 0.311]
        """
        with show_progress():
            return prediction.predict_pmf(self._estimate, newdata, values, groups)

    def simulate(
        self, n: int, newdata: Any = None, random_seed: Any = None, *, groups: str = "fitted"
    ) -> Array:
        """Simulate `n` sets of responses: each from one draw, or all at a mode's estimate.

        With ``groups="new"``, every group gets new effects in each set.

        Examples
        --------
        >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson").fit("mle")
        >>> fit.simulate(10, random_seed=1).shape
        (10, 146)
        """
        require_integer("n", n, minimum=1)
        rng = simulation.create_generator(random_seed)
        rows, points = simulation.prepare_simulation(self._estimate, n, newdata, groups, rng)
        with show_progress():
            return simulation.simulate_responses(self._specification.family, rows, points, rng)

    def residuals(self, kind: str = "quantile", random_seed: Any = None) -> pd.Series:
        """The residual of each row, with the index of the data.

        Parameters
        ----------
        kind : {"quantile", "response", "pearson", "deviance"}
            Randomised quantile residuals (Dunn and Smyth, 1996) are standard normal under the
            true model, however small the counts. With latent terms, or under 20 observations for
            each parameter, they are taken at one random draw of the coefficients.
        random_seed : int or Generator, optional
            For the quantile residuals.

        Examples
        --------
        >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson").fit("mle")
        >>> fit.residuals("response").round(1).head(2).tolist()
        [-19.2, -10.2]
        """
        with show_progress():
            return residuals.compute_residuals(self._estimate, kind, random_seed)

    def influence(self) -> pd.DataFrame:
        """Measure the influence of each row: `leverage` and `cooks_distance`, or `pareto_k`.

        Examples
        --------
        >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson").fit("mle")
        >>> round(float(fit.influence()["leverage"].sum()), 6)
        2.0
        """
        with show_progress():
            return influence.compute_influence(self._estimate)

    def to_arviz(
        self,
        *,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
        random_seed: Any = None,
    ) -> "DataTree":
        """The draws as an ArviZ `DataTree`, with the variables of `Model.to_pymc`.

        Parameters
        ----------
        log_likelihood, posterior_predictive : bool
            Add these groups. Each holds a number for every draw and observation.
        random_seed : int or Generator, optional
            For the replicates. By default they follow from the fit's own seed.

        Examples
        --------
        >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson").fit(random_seed=1)
        >>> fit.to_arviz()["posterior"]["main"].shape
        (4, 1000, 2)
        """
        draws, model, groups = self._estimate, self._specification, {}
        if not isinstance(draws, Draws):
            raise _build_method_error(self, "ArviZ", "draws", "posterior")
        if random_seed is None and self.random_seed is not None:
            random_seed = [self.random_seed, 1]  # a stream apart from the sampler's
        with show_progress():
            if log_likelihood:
                hint = "checks.loo works without it."
                require_memory(
                    2 * len(draws.points) * model.nobs, "The pointwise log-likelihood", hint
                )
                values = pointwise.compute_log_likelihoods(model, slice(None), draws.points)
                groups["log_likelihood"] = values[:, model.observation_rows]
            if posterior_predictive:
                rows = model.rows.select_rows(model.observation_rows)
                rng = simulation.create_generator(random_seed)
                groups[f"{self.method}_predictive"] = simulation.simulate_responses(
                    model.family, rows, draws.points, rng
                )
        return arviz.build_tree(draws, groups)

    def save(self, path: str | Path) -> None:
        """Write the fit to one netCDF file, which `bc.load` and ArviZ both open.

        The file holds the model's columns of the data, with their row labels: share it only where
        you could share those.
        """
        netcdf.write_fit(path, self._estimate, self.random_seed, self.path)

    @property
    def _specification(self) -> Specification:
        return self._estimate.model

    def _get_glm_coefficients(self, statistic_name: str) -> Array:
        if not self._specification.is_glm:
            raise ArgumentError(
                f"This {self.family} model has no {statistic_name}, because it is not a plain "
                "generalised linear model. Use loglik or aic."
            )
        return require_mle(self, f"The {statistic_name}").center

    def _build_printout(self, exponentiate: bool = False) -> Printout:
        model, table = self._specification, self.summary(exponentiate=exponentiate)
        attributes = describe_model(model) | self._estimate.describe_method(self.random_seed)
        if self.method == "mle" and not model.family.full_likelihood_family:
            attributes["Likelihood"] = (
                f"log {self.loglik:.2f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}"
            )
        if self.method == "mle" and model.is_glm:
            attributes["Deviance"] = f"{self.deviance:.2f} on {self.df_resid} degrees of freedom"
        scale = f"{model.family.link.ratio_name}s" if exponentiate else "coefficients"
        attributes["Table"] = f"{scale}: {self._estimate.interval_description}"
        smooths = None if self.method == "prior" else build_smooth_table(self._estimate)
        return Printout(self.method, attributes, table, self.path, self.notes, smooths)

    def __repr__(self) -> str:
        return self._build_printout().format_text()

    def _repr_html_(self) -> str:
        return self._build_printout().format_html()


def require_fit(fit: Any, subject: str) -> Fit:
    """Return `fit` itself. Anything that is not a fit is rejected, naming `subject`."""
    if not isinstance(fit, Fit):
        raise ArgumentError(
            f"{subject} takes the result of model.fit(), not a {type(fit).__name__}."
        )
    return fit


def require_mle(fit: Any, subject: str) -> Mode:
    """Return the estimate of an MLE. Anything else is rejected, naming `subject`."""
    estimate = require_fit(fit, subject)._estimate
    if not isinstance(estimate, Mode) or estimate.method != "mle":
        raise _build_method_error(fit, subject, "a maximum-likelihood fit", "mle")
    return estimate


def require_posterior(fit: Any, subject: str) -> Draws:
    """Return the estimate of a posterior. Anything else is rejected, naming `subject`."""
    require_fit(fit, subject)._specification.family.require_distribution(subject)
    if not isinstance(fit._estimate, Draws) or fit.method != "posterior":
        raise _build_method_error(fit, subject, "a posterior", "posterior")
    return fit._estimate


def _build_method_error(fit: Fit, subject: str, requirement: str, method: str) -> ArgumentError:
    return ArgumentError(
        f"{subject} needs {requirement}, but this fit's method is {fit.method!r}. Fit the model "
        f"with method={method!r}."
    )


def load(path: str | Path) -> Fit:
    """Read a fit that `Fit.save` wrote.

    Examples
    --------
    >>> import tempfile
    >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson").fit("mle")
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     fit.save(f"{directory}/quine.nc")
    ...     bc.load(f"{directory}/quine.nc").aic == fit.aic
    True
    """
    return Fit(*netcdf.read_fit(path))
