"""What compilers have made, kept on disk between runs. Any failure here only costs a recompilation."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
import uuid
from pathlib import Path
from typing import Any

_FORMAT = 3


def folder() -> Path:
    if chosen := os.environ.get("GPUSIM_CACHE_DIR"):
        return Path(chosen)
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local", "gpusim", "Cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpusim")


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps([_FORMAT, value]).encode()).hexdigest()


def read(key: Any) -> Any:
    """What was written under `key`; None if that is absent or damaged. Keys and values are anything JSON can hold."""
    try:
        entry = json.loads((folder() / f"{_digest(key)}.json").read_text(encoding="utf-8"))
        return entry["value"] if entry["check"] == _digest([key, entry["value"]]) else None
    except (OSError, ValueError, KeyError, TypeError, RuntimeError):
        return None


def write(key: Any, value: Any) -> None:
    """The entry is written under another name and then renamed, so that no reader ever sees half of it."""
    with contextlib.suppress(OSError, RuntimeError):  # `Path.home` raises the latter where there is no home
        folder().mkdir(parents=True, exist_ok=True)
        draft = folder() / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_text(json.dumps({"check": _digest([key, value]), "value": value}), encoding="utf-8")
            draft.replace(folder() / f"{_digest(key)}.json")
        finally:
            draft.unlink(missing_ok=True)
