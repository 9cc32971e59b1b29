"""The user's cache folder, or a substitute if that cannot be written.

PoCL finds no device without such a folder, and loopy cannot even be imported.
"""

from __future__ import annotations

import contextlib
import os
import stat
import tempfile
from functools import cache

from arrayctx.core.errors import BackendUnavailableError
from arrayctx.util.log import log

#: The folders in it that the dependencies write to.
_DEPENDENCIES = ("pocl", "pyopencl", "pytools")


def cache_home() -> str:
    """``$XDG_CACHE_HOME`` or ``~/.cache``, or else a private folder among the temporary files."""
    own = _own_home()
    return own if _is_usable(own) else _substitute() or own


def require_cache_home(user: str) -> None:
    """Make sure that the dependencies of *user* have a cache folder that they can write to.

    They can be told of :func:`cache_home` only through the environment, so this may change that.
    """
    if not _is_usable(home := cache_home()):
        raise BackendUnavailableError(
            f"{user} needs a cache folder, but {home} cannot be written. Set $XDG_CACHE_HOME to a "
            "folder that can."
        )
    if home != (own := _own_home()):
        log("%s cannot be written, so caches go to %s", own, home)
        os.environ["XDG_CACHE_HOME"] = home


def is_writable(folder: str) -> bool:
    """Whether a file can be made in *folder*, which is made if it is missing."""
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _own_home() -> str:
    return os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")


@cache
def _is_usable(home: str) -> bool:
    present = filter(os.path.lexists, [os.path.join(home, name) for name in _DEPENDENCIES])
    return all(map(is_writable, [home, *present]))


def _substitute() -> str | None:
    """A private folder among the temporary files, or None if there can be none.

    Caches hold code, so a folder that anybody else could have written to is refused.
    """
    if hasattr(os, "getuid"):
        with contextlib.suppress(OSError):
            folder = os.path.join(tempfile.gettempdir(), f"arrayctx-cache-{os.getuid()}")
            os.makedirs(folder, 0o700, exist_ok=True)
            found = os.lstat(folder)
            is_private = found.st_uid == os.getuid() and not found.st_mode & 0o077
            return folder if is_private and stat.S_ISDIR(found.st_mode) else None
    return None
