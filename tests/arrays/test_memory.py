from types import SimpleNamespace

import psutil
import pytest

from bayescount.arrays import memory
from bayescount.errors import DataError

V1_UNLIMITED = 9223372036854771712


def require_gigabytes(gigabytes):
    memory.require_memory(gigabytes * 1e9 / 8, "The array", "")


@pytest.fixture(autouse=True)
def _isolate_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=64e9))
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)


@pytest.mark.parametrize(
    ("membership", "limit_files", "expected_gigabytes"),
    [
        ("0::/", {"memory.max": 2 * 10**9}, 2),
        ("0::/", {"memory.max": "max"}, 64),
        ("0::/job/step", {"job/memory.max": 3 * 10**9, "job/step/memory.max": "max"}, 3),
        ("5:cpu:/\n4:memory:/docker/1f", {"memory/memory.limit_in_bytes": 10**9}, 1),
        ("4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 4 * 10**9}, 4),
        ("4:memory:/", {"memory/memory.limit_in_bytes": V1_UNLIMITED}, 64),
    ],
)
def test_cgroup_limit_is_enforced(tmp_path, membership, limit_files, expected_gigabytes):
    for name, content in (limit_files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    require_gigabytes(0.99 * expected_gigabytes)
    with pytest.raises(DataError, match=rf" {expected_gigabytes}\.0 GB\."):
        require_gigabytes(1.01 * expected_gigabytes)


def test_address_space_limit_counts_memory_in_use():
    process = psutil.Process()
    original_limits = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 10**9, original_limits[1]))
    try:
        require_gigabytes(0.9)
        with pytest.raises(DataError, match="ulimit -v"):
            require_gigabytes(1.1)
    finally:
        process.rlimit(psutil.RLIMIT_AS, original_limits)
