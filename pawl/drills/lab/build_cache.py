"""Builds things once, into the cache that every lab shares."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from pawl.domain.errors import InstallError
from pawl.home import cache

BUILD_TIMEOUT = 900


def build_once(name: str, inputs: object, build: Callable[[Path], None]) -> Path:
    """Returns the cached directory that `build` filled for these `inputs`. An interrupted build is started again."""
    result = cache() / "lab" / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:8]}"
    if result.exists():
        return result
    try:
        with FileLock(f"{result}.lock", timeout=BUILD_TIMEOUT):
            if not result.exists():
                partial = result.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                build(partial)
                partial.rename(result)
    except Timeout as error:
        raise InstallError(f"another process has been building {name} for {BUILD_TIMEOUT} s") from error
    return result
