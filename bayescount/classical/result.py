"""The result of a test, and the reference distribution of a likelihood ratio."""

import textwrap
from dataclasses import dataclass

from scipy import special

from bayescount.errors import ConvergenceWarning, emit_warning
from bayescount.results import Fit, display


@dataclass(frozen=True, repr=False)
class Result:
    """The result of a classical test.

    Attributes
    ----------
    name : str
        The test and its reference distribution.
    statistic : float
        Chi-squared, F or z.
    df : int or None
        The degrees of freedom: for F those of the numerator, and None for z.
    p_value : float
        From the reference distribution.
    estimate : float or None
        The effect size, where the test has one. `estimand` names it.
    caveat : str or None
        Why `p_value` is unreliable for this fit, and what to run instead.
    """

    name: str
    statistic: float
    df: int | None
    p_value: float
    estimate: float | None = None
    estimand: str | None = None
    caveat: str | None = None

    def __repr__(self) -> str:
        df = "" if self.df is None else f" on {self.df} df"
        fields = {"Statistic": display.format_number(self.statistic) + df}
        fields["p-value"] = display.format_p_value(self.p_value)
        if self.estimate is not None:
            fields["Estimate"] = f"{display.format_number(self.estimate)} ({self.estimand})"
        if self.caveat:
            fields["Caveat"] = self.caveat
        return f"{textwrap.fill(self.name, display.LINE_WIDTH)}\n{display.format_facts(fields)}"


def compute_ratio_test(
    loglik_difference: float, df: int, large: Fit, on_boundary: bool = False
) -> Result:
    """Test `loglik_difference` on `df` parameters: chi-squared, or F if `large` is quasi."""
    if loglik_difference < -1e-3:
        emit_warning(
            f"The smaller model's log-likelihood is higher by {-loglik_difference:.3g}, so the "
            "larger fit missed its global maximum. The test is invalid: simplify that model.",
            ConvergenceWarning,
        )
    statistic = 2 * max(float(loglik_difference), 0.0)
    if large._specification.family.full_likelihood_family:
        scale, df_resid = large.scale, large.df_resid
        f_statistic = statistic / df / scale
        p_value = float(special.fdtrc(df, df_resid, f_statistic))
        return Result(
            f"F test, on {df_resid} residual df", f_statistic, df, p_value, scale, "scale"
        )
    p_value = float(special.chdtrc(df, statistic))
    if not on_boundary:
        return Result("Likelihood-ratio test, chi-squared", statistic, df, p_value)
    # Under the null the estimate is on the boundary with probability 1/2, which removes one df.
    lower_df_p_value = (
        float(special.chdtrc(df - 1, statistic)) if df > 1 else float(statistic < 1e-6)
    )
    name = f"Likelihood-ratio test at a boundary, half chi-squared({df - 1}) and half ({df})"
    return Result(name, statistic, df, (p_value + lower_df_p_value) / 2)
