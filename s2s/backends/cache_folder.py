"""The folder of the compile cache: private to the user, bounded, and never a reason for a call to fail."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
import tempfile
from pathlib import Path

MOST_BYTES = 512 << 20
MOST_FILES = 8192
_OURS = re.compile(r"[0-9a-f]{32}\.(s2s\.py|bin)(\.\w+\.tmp)?")  # nothing else is ever deleted


def location() -> Path:
    """A folder of our own, even within `S2S_CACHE_DIR`, whose permissions are not ours to choose."""
    if chosen := os.environ.get("S2S_CACHE_DIR"):
        base = chosen
    elif sys.platform == "win32":
        base = os.path.join(os.environ.get("LOCALAPPDATA") or "~/AppData/Local", "s2s", "Cache")
    elif sys.platform == "darwin":
        base = "~/Library/Caches/s2s"
    else:
        shared = os.environ.get("XDG_CACHE_HOME", "")
        base = os.path.join(shared if os.path.isabs(shared) else "~/.cache", "s2s")
    return Path(os.path.expanduser(base), "compiled")


def private_folder() -> Path:
    """The folder, made if need be. Its entries are code that we run, so nobody else may be able to write there."""
    folder = location()
    if folder.parts[0] == "~":
        raise FileNotFoundError("there is no home folder")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _require_private(folder.stat())
    return folder.absolute()


def _require_private(status: os.stat_result) -> None:
    if hasattr(os, "geteuid") and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        raise PermissionError("other users can write to it")


def read(key: str) -> bytes | None:
    """An entry, unless it is missing or damaged."""
    try:
        path = private_folder() / f"{key}.bin"
        with open(path, "rb") as file:
            _require_private(os.fstat(file.fileno()))  # someone who can write above the folder could swap it
            stored = file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        path.touch()
    content = stored[hashlib.sha256().digest_size :]
    return content if stored == _sealed(key, content) else None


def write(key: str, content: bytes) -> None:
    with contextlib.suppress(OSError):
        _put(private_folder() / f"{key}.bin", _sealed(key, content))


def source_file(key: str, text: str) -> str | None:
    """The path of a file that holds this text, for debuggers and profilers. None if there can be none."""
    content = text.encode()
    try:
        path = private_folder() / f"{key}.s2s.py"
        if path.is_file() and path.read_bytes() == content:
            path.touch()
        else:
            _put(path, content)
    except OSError:
        return None
    return str(path)


def files() -> list[tuple[Path, int]]:
    """Each file with its size, the most recently used first."""
    found = []
    with contextlib.suppress(OSError), os.scandir(location()) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):  # another process may be trimming too
                if _OURS.fullmatch(entry.name) and entry.is_file():
                    found.append((-entry.stat().st_mtime_ns, entry.path, entry.stat().st_size))
    return [(Path(path), size) for _, path, size in sorted(found)]


def clear() -> None:
    for path, _ in files():
        path.unlink(missing_ok=True)


def _sealed(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest() + content


def _put(path: Path, content: bytes) -> None:
    descriptor, temporary = tempfile.mkstemp(".tmp", f"{path.name}.", path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    _trim()


def _trim() -> None:
    total = 0
    for count, (path, size) in enumerate(files(), 1):
        total += size
        if total > MOST_BYTES or count > MOST_FILES:
            path.unlink(missing_ok=True)
