"""Fetches programs from conda-forge, with no need for conda."""

import asyncio
import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from pawl.domain.errors import InstallError
from pawl.home import cache

INSTALL_TIMEOUT = 900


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
    import rattler

    async def solve_and_link() -> None:
        target = rattler.Platform(platform) if platform else rattler.Platform.current()  # type: ignore[arg-type]
        records = await rattler.solve(
            ["conda-forge"],
            list(specs),
            platforms=[target, rattler.Platform("noarch")],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache() / "packages", platform=target, show_progress=False)

    try:
        asyncio.run(asyncio.wait_for(solve_and_link(), INSTALL_TIMEOUT))
    except Exception as error:  # rattler's errors share no narrower base.
        raise InstallError(f"could not install {', '.join(specs)} from conda-forge: {error}") from error
