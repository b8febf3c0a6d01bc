"""Where Pawl keeps files on this machine."""

import os
from pathlib import Path


def home() -> Path:
    """The directory for state that must be kept: the embedded database and the running lab."""
    if configured := os.environ.get("PAWL_HOME"):
        return Path(os.path.expanduser(configured)).absolute()  # noqa: PTH111 (Path's raises for an unknown user)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "pawl"


def cache() -> Path:
    """The directory for downloads and built images, which are safe to delete and shared by every home."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pawl"
