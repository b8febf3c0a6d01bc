"""Unpacks packages from the machine's apt sources into the cache. Nothing is installed, so no daemon starts."""

import platform
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pawl.domain.errors import InstallError
from pawl.drills.lab.build_cache import build_once
from pawl.drills.lab.commands import run
from pawl.drills.lab.errors import LabError

# Private lists need no root, and with the hooks cleared apt touches nothing of the machine's.
# With no status file, what the machine has installed counts for nothing.
APT_SETTINGS = """
Dir::State::Lists "{scratch}/lists";
Dir::State::status "/dev/null";
Dir::Cache "{scratch}";
Acquire::Languages "none";
Acquire::Retries "2";
APT::Sandbox::User "root";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


def available() -> bool:
    return platform.system() == "Linux" and all(map(shutil.which, ["apt-get", "dpkg-deb"]))


def provide(name: str, packages: Sequence[str], with_dependencies: bool = False) -> Path:
    """Return a directory that holds the files of `packages`. No maintainer script has run on them."""

    def unpack(root: Path) -> None:
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            try:
                for archive in _download(packages, Path(scratch), with_dependencies):
                    run("dpkg-deb", "--extract", archive, root, timeout=300)
            except LabError as error:
                raise InstallError(f"could not fetch {', '.join(packages)} with apt: {error}") from error

    release = platform.freedesktop_os_release().get("VERSION_ID")
    return build_once(f"{name}-system" if with_dependencies else name, (packages, release), unpack)


def _download(packages: Sequence[str], scratch: Path, with_dependencies: bool) -> list[Path]:
    (scratch / "lists/partial").mkdir(parents=True)
    settings = scratch / "apt.conf"
    settings.write_text(APT_SETTINGS.format(scratch=scratch))
    apt = ("apt-get", "-qq", "-c", str(settings))
    update_failure = ""
    try:
        run(*apt, "update", timeout=300)
    except LabError as error:  # One broken source fails the update, and matters only if it held these packages.
        update_failure = f"\n{error}"
    try:
        wanted = _with_dependencies(apt, packages) if with_dependencies else packages
        run(*apt, "download", *wanted, cwd=scratch, timeout=600)
    except LabError as error:
        raise LabError(f"{error}{update_failure}") from error
    return sorted(scratch.glob("*.deb"))


def _with_dependencies(apt: Sequence[str], packages: Sequence[str]) -> list[str]:
    """What apt would install on a machine that has nothing."""
    plan = run(*apt, "--no-install-recommends", "--simulate", "install", *packages)
    return [line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")]
