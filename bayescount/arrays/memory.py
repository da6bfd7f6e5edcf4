"""Checks of required memory, which raise an error before the process would be killed."""

import contextlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

from bayescount.errors import DataError

_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def require_memory(element_count: float, subject: str, hint: str) -> None:
    """Raise DataError if `element_count` 8-byte values exceed the memory limit of the process."""
    if element_count <= 1e7:
        return
    byte_limit, description = min(_iter_memory_limits())
    if 8 * element_count > byte_limit:
        raise DataError(
            f"{subject} would need about {8 * element_count / 1e9:,.1f} GB of memory, and "
            f"{description} {byte_limit / 1e9:,.1f} GB. {hint}"
        )


def _iter_memory_limits() -> Iterator[tuple[float, str]]:
    """Yield each limit in bytes, with its description for an error message."""
    yield psutil.virtual_memory().total, "this machine has"
    if not psutil.LINUX:
        return
    for path in _iter_cgroup_limit_paths():
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max" for no limit
            yield int(path.read_text()), "the container or job (cgroup) is limited to"
    process = psutil.Process()
    soft_limit, _ = process.rlimit(psutil.RLIMIT_AS)
    if soft_limit != psutil.RLIM_INFINITY:
        yield soft_limit - process.memory_info().vms, "the address-space limit (ulimit -v) leaves"


def _iter_cgroup_limit_paths() -> Iterator[Path]:
    """Yield the limit files of this process's cgroup and of its ancestors, whose limits also apply.

    A container can have its own cgroup mounted as the root, so some of these paths do not exist.
    """
    lines = _CGROUP_MEMBERSHIP.read_text().splitlines() if _CGROUP_MEMBERSHIP.exists() else []
    for line in lines:
        _, controllers, cgroup_path = line.split(":", 2)
        if not controllers:  # cgroup v2
            mount_point, file_name = _CGROUP_ROOT, "memory.max"
        elif "memory" in controllers.split(","):  # cgroup v1
            mount_point, file_name = _CGROUP_ROOT / controllers, "memory.limit_in_bytes"
        else:
            continue
        relative_path = PurePosixPath(cgroup_path.lstrip("/"))
        for directory in (relative_path, *relative_path.parents):
            yield mount_point / directory / file_name
