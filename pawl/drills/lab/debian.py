"""Unpacks packages from the machine's apt sources into the cache. Nothing is installed, so no daemon starts."""

import platform
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pawl.domain.errors import InstallError
from pawl.drills.lab.caching import build_once
from pawl.drills.lab.commands import run
from pawl.drills.lab.errors import LabError

# Private lists need no root, and with the hooks cleared apt touches nothing of the machine's.
APT_SETTINGS = """
Dir::State::Lists "{scratch}/lists";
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


def provide(name: str, packages: Sequence[str]) -> Path:
    """Return a directory that holds the files of `packages`, without those of their dependencies."""

    def unpack(root: Path) -> None:
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            try:
                for archive in _download(packages, Path(scratch)):
                    run("dpkg-deb", "--extract", archive, root, timeout=300)
            except LabError as error:
                raise InstallError(f"could not fetch {', '.join(packages)} with apt: {error}") from error

    return build_once(name, (packages, platform.freedesktop_os_release().get("VERSION_ID")), unpack)


def _download(packages: Sequence[str], scratch: Path) -> list[Path]:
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
        run(*apt, "download", *packages, cwd=scratch, timeout=600)
    except LabError as error:
        raise LabError(f"{error}{update_failure}") from error
    return sorted(scratch.glob("*.deb"))
