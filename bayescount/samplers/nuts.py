"""NUTS, through nutpie, in coordinates that make the posterior roughly standard normal."""

import contextlib
from typing import Any

import numpy as np

from bayescount.arrays import Array
from bayescount.progress import start_stage
from bayescount.samplers.base import Chains, Sampler
from bayescount.samplers.hmc import RETRY_LEAPFROG_RATIO, TARGET_ACCEPTANCES, THINNING
from bayescount.samplers.mass_matrix import MassMatrix
from bayescount.samplers.task import SamplingTask

_WARMUP_COUNT = 300  # the change of coordinates has done most of the adaptation
_JUMP_COUNT = 30  # moves between modes, for each draw


class NutsSampler(Sampler):
    """nutpie runs its own warm-up, within `draw_samples`."""

    name, label = "nuts", "NUTS"

    @classmethod
    def supports_density(cls, task: SamplingTask) -> bool:
        return task.has_independent_levels

    def estimate_cost(self, attempt: int) -> float:
        task = self.task
        transition_count = task.chain_count * (_WARMUP_COUNT + THINNING[attempt] * task.draw_count)
        gradient_count = transition_count * RETRY_LEAPFROG_RATIO * task.leapfrog_count
        return gradient_count * task.estimate_gradient_cost(1)

    def draw_samples(self, attempt: int) -> Chains:
        """With several modes, each chain explores one, and its draws then move between them."""
        task = self.task
        mass_matrix, _, jump = task.initial_state
        if jump is None:
            z, diverging = self._run_chains(mass_matrix, task.chain_count, attempt)
            return Chains(z, diverging=diverging)
        matrices = task.mode_jumps.allocate_mass_matrices(task.chain_count)
        runs = [self._run_chains(matrix, 1, attempt) for matrix in matrices]
        z, diverging = map(np.concatenate, zip(*runs, strict=True))
        for chain in z:
            for _ in range(_JUMP_COUNT):
                chain[:] = jump(chain, task.density.compute_values(chain))
        return Chains(z, diverging=diverging)

    def _run_chains(
        self, mass_matrix: MassMatrix, chain_count: int, attempt: int
    ) -> tuple[Array, Array]:
        """The draws and divergences. nutpie takes no mass matrix, so it samples `w`."""
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

        task, size, thin = self.task, len(mass_matrix.mean), THINNING[attempt]

        def compute_gradient(w: Array) -> tuple[float, Array]:
            z = mass_matrix.mean + mass_matrix.transform_step(w)
            log_density, gradient = task.density.compute_gradient(z)
            return float(log_density), mass_matrix.transform_gradient(gradient)

        compiled = from_pyfunc(
            size,
            lambda: compute_gradient,
            lambda *seeds: lambda w: {"w": w.copy()},
            [np.dtype(float)],
            [(size,)],
            ["w"],
            make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, size),
        )
        finished_count = reported_count = 0

        def record_progress(chains: list[Any]) -> None:
            nonlocal finished_count
            finished_count = sum(chain.finished_draws for chain in chains)

        total = chain_count * (_WARMUP_COUNT + task.draw_count * thin)
        advance = start_stage("Sampling with NUTS", total=total)
        # In the background, because nutpie would answer Ctrl-C with the draws so far.
        sampler = nutpie.sample(
            compiled,
            draws=task.draw_count * thin,
            tune=_WARMUP_COUNT,
            chains=chain_count,
            cores=1,  # the density holds the GIL, so more threads would only wait for it
            seed=int(task.rng.integers(2**63)),
            target_accept=TARGET_ACCEPTANCES[attempt],
            save_warmup=False,
            progress_bar=False,
            progress_callback=record_progress,
            blocking=False,
        )
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    trace = sampler.wait(timeout=0.2)
                    break
                increment = finished_count - reported_count
                reported_count += increment
                advance(increment)
        except KeyboardInterrupt:
            sampler.cancel()
            raise
        w = trace["posterior"]["w"].to_numpy()[:, thin - 1 :: thin]
        diverging = trace["sample_stats"]["diverging"].to_numpy().reshape(chain_count, -1, thin)
        return mass_matrix.mean + mass_matrix.transform_step(w), diverging.any(axis=2)
