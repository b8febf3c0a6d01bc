"""Fetches programs from conda-forge, or from the mirror that PAWL_CONDA_CHANNEL names, with no need for conda."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from pawl.domain.errors import InstallError
from pawl.home import cache

INSTALL_TIMEOUT = 900
IMAGE_SYSTEM = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}


def prefix_for(name: str, specs: Sequence[str], platform: str | None = None) -> Path:
    digest = hashlib.sha256(repr((sorted(specs), platform)).encode()).hexdigest()[:8]
    return cache() / "programs" / f"{name}-{digest}"


def provide(name: str, specs: Sequence[str], platform: str | None = None) -> Path:
    """Install `specs` once, for this machine unless `platform` names another, and return their prefix."""
    prefix = prefix_for(name, specs, platform)
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    prefix.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(f"{prefix}.lock", timeout=INSTALL_TIMEOUT):
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                _install(specs, prefix, platform)
                complete.touch()
    except Timeout as error:
        raise InstallError(f"another process has been installing {name} for {INSTALL_TIMEOUT} s") from error
    return prefix


def _install(specs: Sequence[str], prefix: Path, platform: str | None) -> None:
    """Install in a child process, because rattler's threads can abort the interpreter that loaded it as it exits."""
    command = [sys.executable, "-m", __name__, str(prefix), platform or "", *specs]
    failure = f"could not install {', '.join(specs)} from conda-forge"
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=INSTALL_TIMEOUT, check=False)
    except subprocess.TimeoutExpired as error:
        raise InstallError(f"{failure}: not finished after {INSTALL_TIMEOUT} s") from error
    if result.returncode:
        raise InstallError(f"{failure}: {' '.join(result.stderr.split())}")


async def _solve_and_link(prefix: str, platform: str, *specs: str) -> None:
    import rattler

    target = rattler.Platform(platform) if platform else rattler.Platform.current()
    # A named platform is a container image's, which brings its own C library whatever this machine has.
    assumed = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in IMAGE_SYSTEM.items()
    ]
    records = await rattler.solve(
        [os.environ.get("PAWL_CONDA_CHANNEL") or "conda-forge"],
        list(specs),
        platforms=[target, rattler.Platform("noarch")],
        virtual_packages=assumed if platform else rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache() / "packages", platform=target, show_progress=False)


if __name__ == "__main__":
    import asyncio

    try:
        asyncio.run(_solve_and_link(*sys.argv[1:]))
    except Exception as error:  # noqa: BLE001  rattler's errors share no narrower base.
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
