"""A folder of disposable entries, which any number of processes may share.

An entry appears whole, by a rename, and carries a checksum of its key and contents. Whatever
goes wrong with one, it is a miss.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import re
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from arrayctx.util.cache_home import cache_home
from arrayctx.util.environment import count_from_environment

logger = logging.getLogger("arrayctx")

_OWN_NAME = re.compile(r"[0-9a-f]+\.entry|\w+\.partial")


class _File(NamedTuple):
    last_used: int
    size: int
    path: Path


def default_folder() -> Path:
    """``$ARRAYCTX_CACHE_DIR``, or else ``arrayctx`` in the user's cache folder."""
    if chosen := os.environ.get("ARRAYCTX_CACHE_DIR"):
        return Path(chosen)
    return cache_home() / "arrayctx"


def default_limit() -> int:
    """``$ARRAYCTX_CACHE_LIMIT``, or else 200 MB."""
    return count_from_environment("ARRAYCTX_CACHE_LIMIT", 200_000_000)


@cache
def package_digest() -> str:
    """Changes with any change to arrayctx, released or not."""
    digest = hashlib.sha256()
    # Every process does this, and pathlib would take three times as long.
    for folder, _, names in sorted(os.walk(Path(__file__).parents[1])):
        for name in sorted(each for each in names if each.endswith((".py", ".c", ".h"))):
            with open(os.path.join(folder, name), "rb", buffering=0) as file:
                digest.update(file.read())
    return digest.hexdigest()


@dataclass(frozen=True)
class DiskCache:
    folder: Path
    #: Beyond this many bytes, the least recently used entries go.
    limit: int

    def load(self, key: str) -> bytes | None:
        """The contents stored under *key*, a hexadecimal digest, if they are intact."""
        path = self.folder / f"{key}.entry"
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        if stored[:32] != _checksum(key, stored[32:]):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return stored[32:]

    def store(self, key: str, contents: bytes) -> None:
        """Keep *contents* if that is possible."""
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(
                dir=self.folder, suffix=".partial", delete=False
            ) as file:
                file.write(_checksum(key, contents) + contents)
            os.replace(file.name, self.folder / f"{key}.entry")
            self._trim()
        except OSError as error:
            logger.info("cannot write to the disk cache: %s", error)

    def sizes(self) -> list[int]:
        """The bytes of each entry."""
        return [each.size for each in self._files()]

    def clear(self) -> list[int]:
        """Remove the entries and nothing else, and give their sizes."""
        files = self._files()
        for each in files:
            each.path.unlink(missing_ok=True)
        return [each.size for each in files]

    def _trim(self) -> None:
        """What a killed writer left behind grows old, and goes like any entry."""
        total = 0
        for each in sorted(self._files(), reverse=True):
            if (total := total + each.size) > self.limit:
                with contextlib.suppress(OSError):
                    each.path.unlink()

    def _files(self) -> list[_File]:
        files = []
        with contextlib.suppress(OSError):
            for each in os.scandir(self.folder):
                with contextlib.suppress(OSError):
                    if _OWN_NAME.fullmatch(each.name):
                        files.append(
                            _File(each.stat().st_mtime_ns, each.stat().st_size, Path(each))
                        )
        return files


def _checksum(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()
