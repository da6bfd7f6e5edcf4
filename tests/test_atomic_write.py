import errno
import os
import stat

import pytest

from bayescount.atomic_write import write_atomically
from bayescount.errors import FileError


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def write_text(path, text="new"):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text)


@pytest.fixture
def target(tmp_path):
    (path := tmp_path / "target").write_text("old")
    return path


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_mode_is_preserved_during_and_after_write(target, mode):
    target.chmod(mode)
    with write_atomically(target) as temporary_path:
        assert get_mode(temporary_path) == mode
        temporary_path.write_text("new")
        assert target.read_text() == "old"
    assert (target.read_text(), get_mode(target)) == ("new", mode)
    assert list(target.parent.iterdir()) == [target]


def test_new_file_has_default_mode(target):
    write_text(path := target.with_name("n" * 250))
    assert get_mode(path) == get_mode(target)


def test_group_is_preserved(target):
    group_id = 4321 if os.geteuid() == 0 else max([os.getegid(), *os.getgroups()])
    os.chown(target, -1, group_id)
    target.chmod(0o640)
    write_text(target)
    assert (target.stat().st_gid, get_mode(target)) == (group_id, 0o640)


def test_group_bits_are_cleared_if_group_cannot_be_preserved(target, monkeypatch):
    def deny_chown(*arguments):
        raise PermissionError

    if is_root := os.geteuid() == 0:  # only root can assign a group that it is not a member of
        os.chown(target, -1, 4321)
    target.chmod(0o640)
    monkeypatch.setattr(os, "chown", deny_chown)
    write_text(target)
    assert get_mode(target) == (0o600 if is_root else 0o640)


def test_symbolic_link_is_followed(target):
    (link := target.with_name("link")).symlink_to(target)
    write_text(link)
    assert link.is_symlink()
    assert target.read_text() == "new"


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(OSError(errno.ENOSPC, "No space left"), FileError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_failure_leaves_target_unchanged(target, error, expected_type):
    with pytest.raises(expected_type), write_atomically(target):
        raise error
    assert target.read_text() == "old"
    assert list(target.parent.iterdir()) == [target]


def test_invalid_target_raises_file_error(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for path in (tmp_path, pipe, tmp_path / "absent" / "file"):
        with pytest.raises(FileError, match=r"Cannot write .* directory"):
            write_text(path)


def test_read_only_target_raises_file_error(target, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # root can write any file
    with pytest.raises(FileError, match="read-only"):
        write_text(target)
