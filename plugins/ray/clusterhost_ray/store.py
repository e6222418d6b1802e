"""Small JSON files in the plugin's state directory, which may be damaged or deleted at any time."""

import fcntl
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import clusterhost_sdk as sdk

VERSION = 1


def load(path: Path) -> sdk.Json:
    """Empty if there is nothing that this version can read."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) and content.pop("version", 0) == VERSION else {}


def save(path: Path, content: sdk.Json) -> None:
    """All of it or nothing, for the user's eyes alone."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=path.parent)
        try:
            with open(handle, "w") as file:
                json.dump({**content, "version": VERSION}, file)
            os.replace(draft, path)
        except OSError:
            os.unlink(draft)
            raise
    except OSError as error:
        raise cannot_write(path, error) from None


def save_or_drop(path: Path, content: sdk.Json) -> None:
    """A full disk must not keep `down` from working, nor leave it a stale note to doubt over."""
    try:
        save(path, content)
    except sdk.Error:
        remove(path)


def remove(path: Path) -> None:
    """With its lock."""
    for file in path, path.with_suffix(".lock"):
        with suppress(OSError):
            file.unlink()


def is_held(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def cannot_write(path: Path, error: OSError) -> sdk.Error:
    return sdk.Error(
        sdk.Code.invalid,
        f"cannot write {path}: {error.strerror}",
        "make room there, or set XDG_STATE_HOME to another place",
    )
