"""Starts, finds and removes the lab of this Pawl home."""

import base64
import hashlib
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import yaml
from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from pawl.domain.errors import UsageError
from pawl.drills.lab import images, monitoring
from pawl.drills.lab.client import Lab
from pawl.drills.lab.errors import LabError
from pawl.drills.lab.profiles import QUICK, check_profile, kubelet_settings
from pawl.drills.lab.provider import CONFIG, Progress
from pawl.drills.lab.provider_selection import PROVIDERS, check_name, choose
from pawl.drills.lab.waiting import wait_until
from pawl.home import cache, home
from pawl.tools import conda

LOCK_TIMEOUT = 1200
PROVIDER_MARKER = "provider"
RECORD = TypeAdapter(Lab)


def _quiet(_message: str) -> None:
    """Discards a progress message."""


def up(provider: str | None = None, progress: Progress = _quiet, profile: str | None = None) -> Lab:
    """Return the running lab, starting it first if need be. With no `profile`, any will do, and a new lab is quick."""
    check_name(provider)
    check_profile(profile)
    with _exclusive() as directory:
        if lab := running():
            if provider not in (None, lab.provider):
                raise UsageError(f"the lab is already running on {lab.provider}: run `pawl lab down` first")
            if profile not in (None, lab.profile):
                raise UsageError(
                    f"the lab is already running with the {lab.profile} profile: "
                    f"run `pawl lab down`, then `pawl lab up --profile {profile}`"
                )
            _await_health(lab)
            return lab
        name = choose(provider, directory)
        _remove(directory, progress)
        try:
            return _start(name, profile or QUICK, directory, progress)
        except BaseException:
            _remove(directory, progress)
            raise


def down(progress: Progress = _quiet) -> None:
    """Remove the lab, or whatever a crash left of it."""
    if _directory().exists():
        with _exclusive() as directory:
            _remove(directory, progress)


def running() -> Lab | None:
    try:
        lab = RECORD.validate_json((_directory() / "lab.json").read_bytes())
    except (FileNotFoundError, ValidationError):  # It never finished starting.
        return None
    return lab if PROVIDERS[lab.provider](lab.directory).alive() else None


def is_current(lab: Lab) -> bool:
    """Whether the lab was started with this release's images, rules and audit policy."""
    return lab.build == _build()


def _build() -> str:
    drills = CONFIG.parent.parent
    sources = [*CONFIG.rglob("*.yaml"), *drills.glob("*/app/*.py"), *drills.glob("*/rules/*"), Path(images.__file__)]
    sources.append(monitoring.STAND_IN)
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()[:8]


def _directory() -> Path:
    return home().resolve() / "lab"


@contextmanager
def _exclusive() -> Iterator[Path]:
    directory = _directory()
    # The lock file outlives the lab, so it is kept in the cache, and `down` leaves nothing in Pawl's home.
    lock = cache() / "locks" / PROVIDERS["native"](directory).lab_name
    try:
        with FileLock(lock, timeout=LOCK_TIMEOUT):
            yield directory
    except Timeout as error:
        raise LabError(f"another process has been starting or stopping the lab for {LOCK_TIMEOUT} s") from error
    except OSError as error:
        raise LabError(f"could not manage the lab in {directory}: {error}") from error


def _start(name: str, profile: str, directory: Path, progress: Progress) -> Lab:
    provider = PROVIDERS[name](directory)
    progress("Fetching programs and building images (slow only the first time)")
    with ThreadPoolExecutor(max_workers=8) as pool:
        downloads = [pool.submit(job) for job in provider.downloads()]
        kubectl = pool.submit(conda.provide, "kubectl", ["kubernetes-client=1.34"])
        archives = [pool.submit(build) for build in images.builders()]
    for download in downloads:
        download.result()

    progress(f"Starting Kubernetes ({name}, {profile} profile)")
    directory.mkdir(mode=0o700, parents=True)
    (directory / PROVIDER_MARKER).write_text(name)
    kubeconfig, ports = provider.start([archive.result() for archive in archives], kubelet_settings(profile))
    lab = Lab(
        provider=name,
        directory=directory,
        api_url=f"https://127.0.0.1:{ports.api}",
        prometheus_url=f"http://127.0.0.1:{ports.prometheus}",
        alertmanager_url=f"http://127.0.0.1:{ports.alertmanager}",
        image=images.SHOP,
        kubectl_path=kubectl.result() / "bin/kubectl",
        build=_build(),
        profile=profile,
    )
    _store_credentials(lab, kubeconfig)
    wait_until(lambda: lab.read("/api/v1/namespaces/default/serviceaccounts/default"), "Kubernetes' controllers")

    progress("Starting Prometheus and Alertmanager")
    monitoring.install(lab)
    _await_health(lab, timeout=180)
    monitoring.await_state_metrics(lab)
    (directory / "lab.json").write_bytes(RECORD.dump_json(lab))
    return lab


def _store_credentials(lab: Lab, kubeconfig: str) -> None:
    config = yaml.safe_load(kubeconfig)
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    cluster["server"] = lab.api_url
    files = {
        lab.kubeconfig: yaml.safe_dump(config).encode(),
        lab.directory / "ca.crt": base64.b64decode(cluster["certificate-authority-data"]),
        lab.directory / "admin.crt": base64.b64decode(user["client-certificate-data"]),
        lab.directory / "admin.key": base64.b64decode(user["client-key-data"]),
    }
    for path, content in files.items():
        path.touch(mode=0o600)
        path.write_bytes(content)


def _await_health(lab: Lab, timeout: float = 30) -> None:
    def healthy() -> bool:
        if silent := [part for part, ready in lab.health().items() if not ready]:
            raise LabError(f"no answer from {' or '.join(silent)}; `pawl lab down` clears the way for a new lab")
        return True

    wait_until(healthy, "the lab", timeout)


def _remove(directory: Path, progress: Progress) -> None:
    if not directory.exists():
        return
    marker = directory / PROVIDER_MARKER
    contents = [path for path in directory.iterdir() if path != marker]
    if contents and not marker.exists():
        raise UsageError(f"{directory} is not a lab, so Pawl leaves it alone: move it, or set PAWL_HOME")
    progress("Removing the lab")
    if marker.exists() and (provider := PROVIDERS.get(marker.read_text())):
        provider(directory).stop(progress)
    # The marker goes last, so that an interrupted removal can be finished.
    for path in sorted(directory.iterdir(), key=lambda path: path == marker):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    directory.rmdir()
