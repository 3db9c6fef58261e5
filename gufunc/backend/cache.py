"""Compiled code on disk. Whatever is wrong with the folder or with a file in it only costs a compile."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import sys
import time
import uuid
from pathlib import Path

LIMIT_BYTES = 256 * 2**20
SHARDS = 16  # folders, by a key's first digit, so that a write looks over only its share of the files
ABANDONED_SECONDS = 3600  # after which a temporary file's writer is taken to have died
OURS = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{32}\.tmp|\.code)")


def folder() -> Path:
    if chosen := os.environ.get("GUFUNC_CACHE_DIR", "").strip():
        return Path(os.path.expanduser(chosen))
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    else:
        base = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(base), "gufunc")


def key(*parts: object) -> str:
    """A name for the code that these parts, whose `repr` must say everything, lead to in this version of gufunc."""
    return hashlib.sha256(repr((_own_files(), sys.version, parts)).encode()).hexdigest()


@functools.cache
def _own_files() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def read(name: str) -> bytes | None:
    path = _path(name)
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    seal, code = contents[:32], contents[32:]
    if seal != _seal(name, code):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return code


def write(name: str, code: bytes) -> None:
    path = _path(name)
    temporary = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    with contextlib.suppress(OSError):
        folder().mkdir(0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        try:
            temporary.write_bytes(_seal(name, code) + code)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
        _trim(path)


def entries() -> list[Path]:
    """gufunc's own files, and no others that the folder may hold."""
    return [path for path in folder().glob("?/*") if OURS.fullmatch(path.name)]


def _path(name: str) -> Path:
    return folder() / name[0] / f"{name}.code"


def _seal(name: str, code: bytes) -> bytes:
    """Covers the name too, so that a sound file under another's name is refused."""
    return hashlib.sha256(name.encode() + code).digest()


def _trim(newest: Path) -> None:
    """Deletes the files that were used longest ago, of those beside `newest`. Other people's files stay."""
    files = []
    for path in newest.parent.iterdir():
        if OURS.fullmatch(path.name) and path != newest:
            with contextlib.suppress(OSError):  # another process may be trimming too
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
    room = LIMIT_BYTES // SHARDS - newest.stat().st_size
    for used, size, path in sorted(files, reverse=True):
        room -= size
        if time.time() - used > ABANDONED_SECONDS if path.suffix == ".tmp" else room < 0:
            path.unlink(missing_ok=True)
