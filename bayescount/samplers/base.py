"""The interface that every sampler implements."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from bayescount.arrays import Array
from bayescount.samplers.diagnostics import (
    Diagnostics,
    EffectDiagnostics,
    WeightDiagnostics,
    diagnose_effects,
)
from bayescount.samplers.task import SamplingTask


class Chains(NamedTuple):
    """The output of one run, in the sampler's unconstrained coordinates."""

    z: Array  # (chains, draws, density.size)
    description: str = ""  # of the run; if empty, the reason for choosing its sampler is reported
    weights: WeightDiagnostics | None = None  # of the independence sampler
    diverging: Array | None = None  # (chains, draws), for the gradient samplers
    is_working: bool = False  # whether `z` holds the working coefficients themselves


class SamplingResult(NamedTuple):
    """Draws of the coefficients, with their diagnostics. The field names are saved with a fit."""

    coefficients: Array  # (chains, draws, coefficients)
    diagnostics: Diagnostics
    sampler: str
    reason: str = ""
    weights: WeightDiagnostics | None = None
    diverging: Array | None = None

    def diagnose_effects(self) -> EffectDiagnostics:
        """Diagnose the group effects, which follow the parameters among the coefficients."""
        return diagnose_effects(self.coefficients[..., len(self.diagnostics.r_hat) :])


class Sampler(ABC):
    """A sampler of one task. `attempt` is 0 for its usual run, and 1 for a longer one."""

    name: ClassVar[str]  # the value of `sampler=`
    label: ClassVar[str]  # in messages

    def __init__(self, task: SamplingTask) -> None:
        self.task = task

    @classmethod
    def supports_density(cls, task: SamplingTask) -> bool:
        """Whether automatic selection should try this sampler on the task's density."""
        return True

    def run_warmup(self, attempt: int, previous: SamplingResult | None) -> str | None:
        """Tune for a run, after the failed run `previous`. Returns any reason to skip the run."""
        return None

    def estimate_cost(self, attempt: int) -> float:
        """The part of the retry budget that the run needs, in nominal seconds."""
        return 0.0

    @abstractmethod
    def draw_samples(self, attempt: int) -> Chains:
        """Run the chains."""
