"""Atomic file replacement that preserves the target's permissions."""

import contextlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from bayescount.errors import FileError


@contextlib.contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty temporary file, which replaces `path` if the block raises no exception.

    The temporary file has the permissions of an existing target before anything is written to it.
    A symbolic link is followed. Any OSError, including one from the block, becomes a FileError.
    """
    target = Path(os.path.realpath(Path(path).expanduser()))
    temporary_path = target.parent / f".bayescount-{secrets.token_hex(8)}.tmp"
    message = f"Cannot write {os.fspath(path)!r}"
    try:
        target_exists = target.exists()
        if not target.parent.is_dir():
            raise FileError(f"{message}: the directory {str(target.parent)!r} does not exist.")
        if target_exists and not target.is_file():
            raise FileError(f"{message}: it is a directory or a special file.")
        if target_exists and not os.access(target, os.W_OK):
            raise FileError(f"{message}: it is read-only.")
        temporary_path.touch(0o600 if target_exists else 0o666, exist_ok=False)
        try:
            if target_exists:
                _copy_permissions(target, temporary_path)
            yield temporary_path
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"{message}: {error.strerror or error}.") from error


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode and ACL, and the group and owner where the process may set them."""
    status = source.stat()
    if os.name == "posix":
        with contextlib.suppress(OSError):
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    if destination.stat().st_gid == status.st_gid:
        shutil.copystat(source, destination)
    else:  # the group bits would grant access to a different group
        destination.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG)
