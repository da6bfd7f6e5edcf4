"""The model that users build."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bayescount.errors import require_choice, require_integer
from bayescount.export.arviz import read_tree
from bayescount.families import get_family
from bayescount.model import fitting
from bayescount.model.printout import format_model
from bayescount.priors.assignment import Priors
from bayescount.progress import show_progress
from bayescount.results import Fit
from bayescount.samplers.selection import PLANS
from bayescount.specification import Specification, build_specification
from bayescount.specification.building import require_named_columns
from bayescount.specification.definition import Roles

if TYPE_CHECKING:
    import pymc as pm

METHODS = ("posterior", "map", "mle")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Model:
    """A regression for counts or yes/no outcomes. It checks its input, and never changes.

    Parameters
    ----------
    formula : str
        ``"y ~ terms"``, or ``"y ~ terms | zero terms"`` for a model with a zero part. Either
        part may have group terms: ``(1 | g)``, ``(1 + x | g)``, ``(x || g)``, ``(1 | a/b)``;
        smooths: ``s(x)``, ``te(x, z)``; and terms of time and space: ``ar1(t)``, ``rw(t)``,
        ``icar(area)``, ``bym2(area)``.
    data : pandas or polars DataFrame
        The model keeps a copy.
    family : str
        ``"binomial"`` or ``"betabinomial"``; the count families ``"poisson"``, ``"negbinomial"``,
        ``"negbinomial1"``, ``"genpoisson"`` and ``"compoisson"``, each of which may have the
        prefix ``truncated_``, ``hurdle_`` or ``zero_inflated_``; or ``"quasipoisson"`` and
        ``"quasibinomial"``, which have no posterior.
    link : {"logit", "probit", "cloglog"}, optional
        For the binomial family.
    exposure, offset : str, optional
        The column of time or area at risk, whose log is added to the linear predictor; or a column
        that is added as it is.
    frequency : str, optional
        A column of whole numbers: 3 means the row three times.
    trials : str, optional
        The column of totals, for a binomial response that counts successes.
    dispersion : str, optional
        ``"~ terms"`` for log(theta), in a family that has a theta.
    graphs : dict, optional
        From a column of areas to their neighbours: a frame with two columns of labels, a dict from
        a label to a list of labels, or a libpysal `Graph` or `W`.
    priors : "flat" or dict, optional
        From a part (``"main"``: its slopes), a term (``"x"``, ``("zero", "x")``), ``"theta"``,
        ``"group"`` or ``"sd(Intercept | g)"`` to a `Prior`,
        on the scale of the summary. The rest keep their defaults.
    missing : {"drop", "error"}
        What to do with rows that have missing values. Dropping them gives a warning.

    Examples
    --------
    >>> model = bc.Model("Days ~ Eth + Age", bc.datasets.load("quine"), "negbinomial")
    >>> model.fit(random_seed=1).coef().round(1)["Eth[T.N]"].item()
    -0.6
    """

    _specification: Specification

    def __init__(
        self,
        formula: str,
        data: Any,
        family: str,
        *,
        link: str | None = None,
        exposure: str | None = None,
        offset: str | None = None,
        frequency: str | None = None,
        trials: str | None = None,
        dispersion: str | None = None,
        graphs: Mapping[str, Any] | None = None,
        priors: Priors = None,
        missing: str = "drop",
    ) -> None:
        roles = Roles(exposure, offset, frequency, trials)
        specification = build_specification(
            formula, data, get_family(family, link), roles, priors, missing, dispersion, graphs
        )
        require_named_columns(specification)
        object.__setattr__(self, "_specification", specification)

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self._specification.formula

    @property
    def family(self) -> str:
        """The name of the family."""
        return self._specification.family.name

    def fit(
        self,
        method: str = "posterior",
        *,
        sampler: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_seed: Any = None,
        progressbar: bool = True,
    ) -> Fit:
        """Fit the model.

        Parameters
        ----------
        method : {"posterior", "map", "mle"}
            Exact draws, the posterior mode, or maximum likelihood, which ignores the priors.
        sampler : {"auto", "latent", "independence", "gibbs", "hmc", "nuts"}
            `auto` tries those that suit the model until one passes its diagnostics: `latent`
            for smooths, times and areas, `gibbs` for a group term with many levels, and the others.
        draws, chains : int
            The draws in each chain, and the number of chains.
        random_seed : int or Generator, optional
            The same seed gives the same draws. Without one, the fit records the seed that it made.
        progressbar : bool
            Show progress once the work has taken two seconds.

        Examples
        --------
        >>> model = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "negbinomial")
        >>> model.fit("mle").coef("dispersion").round(2).to_dict()
        {'theta': 1.16}
        """
        require_choice("method", method, METHODS)
        require_choice("sampler", sampler, PLANS)
        require_integer("draws", draws, minimum=10)
        require_integer("chains", chains, minimum=1)
        with show_progress(progressbar):
            if method == "posterior":
                fit = fitting.fit_posterior(
                    self._specification, sampler, draws, chains, random_seed
                )
            else:
                fit = fitting.fit_mode(self._specification, method)
        return fitting.emit_fit_warnings(fit)

    def sample_prior(self, draws: int = 1000, random_seed: Any = None) -> Fit:
        """Draw from the priors, to see what data they expect.

        Examples
        --------
        >>> model = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson")
        >>> model.sample_prior(100, random_seed=1).simulate(5, random_seed=1).shape
        (5, 146)
        """
        require_integer("draws", draws, minimum=10)
        return fitting.sample_prior(self._specification, draws, random_seed)

    def to_pymc(self) -> "pm.Model":
        """Build the model in PyMC, to sample there or to add to.

        Its variables `main`, `zero` and `theta` are on the scale of the summary, as are
        `dispersion`, `group` and effects such as `main_site_effect` where it has them. The lines of
        smooths are in `main_unpenalized`. The observed variable has the response's name, with
        ``_observed`` added where that name is taken.

        Examples
        --------
        >>> model = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "negbinomial")
        >>> model.to_pymc().unobserved_RVs
        [main_centred, main_scaled, theta, main]
        """
        from bayescount.export.pymc import build_pymc_model

        return build_pymc_model(self._specification)

    def with_draws(self, tree: Any) -> Fit:
        """Make a fit from what `pm.sample` returned for `to_pymc()`, and check its convergence."""
        return fitting.emit_fit_warnings(Fit(read_tree(self._specification, tree)))

    def __repr__(self) -> str:
        return format_model(self._specification)
