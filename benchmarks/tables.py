"""Format measurements as Markdown tables."""

import os
import platform
from importlib.metadata import distributions

from benchmarks.timing import RunTimeoutError

PACKAGES = ("bayescount", "numpy", "arviz", "bambi", "pymc", "nutpie", "statsmodels", "glum")


def format_duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.001 else "<0.001 s"


def format_target_result(is_met):
    return "met" if is_met else "missed"


def build_target_row(
    description,
    bayescount_cell,
    *,
    peer=None,
    peer_cell=None,
    ratio=None,
    target=None,
    **extra_cells,
):
    """Build a row of the target table. A `ratio` above 1 favours bayescount."""
    if ratio is not None and target is not None:
        extra_cells["result"] = format_target_result(ratio >= target)
    return {
        "Work": description,
        "Peer": peer,
        "bayescount": bayescount_cell,
        "The peer": peer_cell,
        "Ratio": None if ratio is None else f"{ratio:.1f}",
        "Target": target,
        "Result": extra_cells.get("result"),
        "Times the floor": extra_cells.get("floor_ratio"),
        "rstanarm": extra_cells.get("rstanarm"),
    }


def build_timing_row(description, bayescount_run, peer, peer_run, target, floor_ratio=None):
    """Build a row of the target table from the wall times of two `run_interleaved` results."""
    shared_cells = {"peer": peer, "target": target, "floor_ratio": floor_ratio}
    if isinstance(peer_run, RunTimeoutError):
        return build_target_row(
            description, format_duration(bayescount_run.seconds), peer_cell=peer_run, **shared_cells
        )
    ratio = peer_run.seconds / bayescount_run.seconds
    return build_target_row(
        description,
        format_duration(bayescount_run.seconds),
        peer_cell=format_duration(peer_run.seconds),
        ratio=ratio,
        **shared_cells,
    )


def format_row(cells):
    """Format one row of a Markdown table, with a dash for None."""
    return f"| {' | '.join('-' if cell is None else str(cell) for cell in cells)} |"


def format_table(rows):
    """Format dicts that have the same keys as a Markdown table."""
    return "\n".join(
        map(format_row, [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)])
    )


def describe_environment():
    """Describe the machine and the installed package versions."""
    installed = {package.name: package.version for package in distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return f"{machine}; Python {platform.python_version()}, {versions}."
