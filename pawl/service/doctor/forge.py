"""Checks the forge, the token's rights in the projects that deploy these namespaces, and the programs that render."""

import shutil
from collections.abc import Iterator, Sequence

from pawl.config import Config
from pawl.config.settings import GitConfig
from pawl.domain.errors import GitError, NoCommitError, UsageError
from pawl.domain.objects import WORKLOAD_KINDS, Json, annotations_of, labels_of
from pawl.domain.reports import a_few_of
from pawl.evidence.reconcilers import ARGO_TRACKING, reconciler_of
from pawl.gitops.forges import Forge
from pawl.gitops.repository import project_of
from pawl.gitops.workspace import PACKAGES
from pawl.service.doctor.results import CheckStatus, DoctorCheck
from pawl.tools.kube.client import KubeReader

NAME = "git"


def check_forge(config: Config, kube: KubeReader | None, namespaces: Sequence[str]) -> Iterator[DoctorCheck]:
    if not (git := config.git):
        yield DoctorCheck(NAME, CheckStatus.OFF, "no forge is configured, so Pawl opens no pull requests")
        return
    if missing := [program for program in PACKAGES if not shutil.which(program)]:
        detail = f"the PATH lacks {a_few_of(missing)}, which Pawl fetches from conda-forge when it first needs them"
        yield DoctorCheck(NAME, CheckStatus.WARNING, detail, "Install them, so that no repair waits for a download.")
    try:
        Forge(git).check_token()
    except (GitError, UsageError) as error:
        fix = "Check git.url and git.token. For a forge with a CA of its own, set git.ca_file."
        yield DoctorCheck(NAME, CheckStatus.FAILED, str(error), fix)
        return
    yield DoctorCheck(NAME, CheckStatus.OK, f"{git.url} answers, and knows the token")
    addresses = {git.url_of(release.project) for release in git.releases}
    addresses |= set(_repositories_of(kube, namespaces)) if kube else set()
    yield from (_check_project(git, address) for address in sorted(addresses))
    if not addresses:
        yield DoctorCheck(NAME, CheckStatus.UNCHECKED, "the token's rights: no workload was found to come from Git")


def _repositories_of(kube: KubeReader, namespaces: Sequence[str]) -> Iterator[str]:
    workloads = (obj for namespace in namespaces for kind in WORKLOAD_KINDS for obj in kube.list_all(kind, namespace))
    owners = (reconciler_of(kube, each) for each in {_owner_named_by(obj): obj for obj in workloads}.values())
    return (owner.location.repository for owner in owners if owner and owner.location)


def _owner_named_by(obj: Json) -> tuple[str, ...]:
    """It is the same for the workloads of one owner, which then is read once."""
    labels = [value for key, value in sorted(labels_of(obj).items()) if "fluxcd.io/" in key or "/instance" in key]
    return annotations_of(obj).get(ARGO_TRACKING, "").partition(":")[0], *labels


def _check_project(git: GitConfig, address: str) -> DoctorCheck:
    try:
        may_open = Forge(git, project := project_of(git, address)).check_rights()
    except NoCommitError as error:
        return DoctorCheck(NAME, CheckStatus.WARNING, str(error), "If it is the same forge, add it to git.aliases.")
    except GitError as error:
        fix = "Let the token read and write this project's contents and its pull requests."
        return DoctorCheck(NAME, CheckStatus.FAILED, str(error), fix)
    if may_open:
        return DoctorCheck(NAME, CheckStatus.OK, f"it may push to {project}, and open pull requests there")
    detail = f"it may push to {project}, but the forge does not say whether this kind of token may open pull requests"
    return DoctorCheck(NAME, CheckStatus.UNCHECKED, detail, "See that the token may write pull requests.")
