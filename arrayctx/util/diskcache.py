"""A cache in a folder, which any number of processes may share.

An entry is written under another name and then renamed, so nobody sees half of one. It carries a
checksum of its key and contents, and one that is damaged or unreadable counts as a miss.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import tempfile
from functools import cache
from typing import NamedTuple

from arrayctx.util.cache_home import cache_home
from arrayctx.util.environment import count_from_environment
from arrayctx.util.log import log
from arrayctx.util.records import record

_OWN_NAME = re.compile(r"[0-9a-f]+\.entry|\w+\.partial")


class _File(NamedTuple):
    last_used: int
    size: int
    path: str


def default_folder() -> str:
    """``$ARRAYCTX_CACHE_DIR``, or else ``arrayctx`` in the user's cache folder."""
    if chosen := os.environ.get("ARRAYCTX_CACHE_DIR"):
        return chosen
    return os.path.join(cache_home(), "arrayctx")


def default_limit() -> int:
    """``$ARRAYCTX_CACHE_LIMIT``, or else 200 MB."""
    return count_from_environment("ARRAYCTX_CACHE_LIMIT", 200_000_000)


@cache
def package_digest() -> str:
    """A hash of arrayctx's source files, so that no other version's entries are used."""
    digest = hashlib.sha256()
    for folder, _, names in sorted(os.walk(os.path.dirname(os.path.dirname(__file__)))):
        for name in sorted(each for each in names if each.endswith((".py", ".c", ".h"))):
            with open(os.path.join(folder, name), "rb", buffering=0) as file:
                digest.update(file.read())
    return digest.hexdigest()


@record
class DiskCache:
    folder: str
    #: Beyond this many bytes, the least recently used entries are removed.
    limit: int

    def load(self, key: str) -> bytes | None:
        """The contents stored under *key*, a hexadecimal digest, if they are intact."""
        path = self._path(key)
        try:
            with open(path, "rb") as file:
                stored = file.read()
        except OSError:
            return None
        if stored[:32] != _checksum(key, stored[32:]):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return stored[32:]

    def store(self, key: str, contents: bytes) -> None:
        """Keep *contents* under *key*. A failure to write is logged, not raised."""
        try:
            os.makedirs(self.folder, 0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile(
                dir=self.folder, suffix=".partial", delete=False
            ) as file:
                file.write(_checksum(key, contents) + contents)
            os.replace(file.name, self._path(key))
            self._trim()
        except OSError as error:
            log("cannot write to the disk cache: %s", error)

    def sizes(self) -> list[int]:
        """The bytes of each entry."""
        return [each.size for each in self._files()]

    def clear(self) -> list[int]:
        """Remove the entries and nothing else, and give their sizes."""
        files = self._files()
        for each in files:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(each.path)
        return [each.size for each in files]

    def _path(self, key: str) -> str:
        return os.path.join(self.folder, f"{key}.entry")

    def _trim(self) -> None:
        """Remove the oldest files beyond the limit, and so in time those of killed writers too."""
        total = 0
        for each in sorted(self._files(), reverse=True):
            if (total := total + each.size) > self.limit:
                with contextlib.suppress(OSError):
                    os.unlink(each.path)

    def _files(self) -> list[_File]:
        files = []
        with contextlib.suppress(OSError):
            for each in os.scandir(self.folder):
                with contextlib.suppress(OSError):
                    if _OWN_NAME.fullmatch(each.name):
                        files.append(_File(each.stat().st_mtime_ns, each.stat().st_size, each.path))
        return files


def _checksum(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()
