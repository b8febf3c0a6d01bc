"""Opens a pull request for each recorded mutant's repair, with real Gitea, Kustomize and Helm, and no cluster.

The mutant's three releases are commits, laid out for its tool. Argo CD's Application is a stand-in.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from itertools import pairwise
from typing import Any, cast

from kubernetes.utils import parse_quantity

from pawl.actions.drafts import steps_of
from pawl.actions.k8s.jobs import RERUN_OF
from pawl.config import Timing, Writes
from pawl.domain.diff import full_diff, read
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import Json, Ref, Value, dig
from pawl.domain.plans import DryRun, Write
from pawl.drills.bench.fixture import name_of
from pawl.drills.gitops.gitea import Gitea, commit, git
from pawl.drills.gitops.layouts import LAYOUTS, SOURCES, rendered
from pawl.drills.lab import LabError
from pawl.drills.mutants.candidates import candidate_named
from pawl.drills.mutants.edits import Manifests
from pawl.drills.mutants.recording import RecordedTruth, Recording
from pawl.drills.mutants.replay import replay
from pawl.evidence.history import body_of
from pawl.evidence.reconcilers import ARGO_TRACKING
from pawl.gitops.commits import commit_for
from pawl.gitops.forges import Forge
from pawl.tools.kube.client import KubeReader
from pawl.transaction.side_effects import risk_of_side_effects

APPLICATION = "mutant"


class Result(StrEnum):
    """What a pull request's branch renders to, best first. Only the first two are the same repair."""

    EDIT = "an edit renders to the same repair"
    REVERT = "a revert renders to the same repair"
    MORE = "it renders to the repair, and changes more"
    NONE = "no pull request"
    WRONG = "it does not render to the repair"


class GitRepair(Value):
    """How a mutant's repair fared. One with two slips has the worse of two results."""

    mutant: str
    tool: str
    slips_in: list[str]
    """The files that the slips changed."""
    result: Result
    detail: str
    """The lines that Pawl edited, or why it opened no pull request."""


def repairs_through_git(forge: Gitea, recordings: Sequence[Recording]) -> Iterator[GitRepair]:
    """Leaves out the mutants whose slips no plan takes back."""
    for recording in recordings:
        truth, evidence = recording.truth, recording.evidence(warm=True)
        if not (replayed := replay(truth, evidence, warm=True)).is_taken_back:
            continue
        releases, project = _releases_of(truth), truth.name.replace("+", "-")
        layouts = [LAYOUTS[truth.tool](releases[0], release) for release in releases]
        url, directory = forge.project(project, layouts[0]), forge.directory / project
        hashes = [git(directory, "rev-parse", "HEAD")]
        hashes += [commit(directory, {**dict.fromkeys(old), **new}) for old, new in pairwise(layouts)]
        forge.push(project, {})
        main = rendered(truth.tool, directory)
        if differing := list(_differences(releases[-1], main)):
            raise LabError(f"the layout of {truth.name} does not render to its release: {differing[0]}")
        kube = _SyncedCluster(evidence.view.objects, releases, {"repoURL": url, **SOURCES[truth.tool]}, hashes)
        results, risk_of = [], partial(risk_of_side_effects, Writes(), evidence)
        for number, attempt in enumerate(replayed.right_attempts):
            change = kube.tracking(DryRun(plan=attempt.plan, steps=list(steps_of(attempt.plan, evidence, Timing()))))
            try:
                found = commit_for(forge.config, cast(KubeReader, kube), change, risk_of)
            except RefusedError as error:
                results.append((Result.NONE, str(error)))
                continue
            Forge(forge.config, found.project).open(found, f"pawl/{number}", "Repair", attempt.plan.summary)
            forge.pull(project, f"pawl/{number}")
            lasting = [w for w in change.writes if not (w.refresh or dig(w.body, "metadata", "annotations", RERUN_OF))]
            result = _judged(main, rendered(truth.tool, directory), lasting)
            git(directory, "reset", "--quiet", "--hard", found.base)
            detail = "; ".join(found.places or ["a revert", *found.caveats])
            results.append((Result.REVERT if found.reverts and result is Result.EDIT else result, detail))
        result, detail = max(results, key=lambda each: list(Result).index(each[0]))
        intended = LAYOUTS[truth.tool](releases[0], truth.mutant.intended(releases[0]))
        files = sorted({name for name, _ in intended.items() ^ layouts[-1].items()})
        yield GitRepair(mutant=truth.name, tool=truth.tool, slips_in=files, result=result, detail=detail)


def _judged(main: Manifests, branch: Manifests, writes: list[Write]) -> Result:
    changed, asked = set(_differences(main, branch)), set[tuple[str, ...]]()
    for write in writes:
        obj = branch.get(target := f"{write.target.kind.lower()}/{write.target.name}")
        if obj is None or (write.body and not _becomes(body_of(obj), write.body)):
            return Result.WRONG
        for change in write.changes:
            value = read(obj, change.path)
            is_still_old = (
                change.old is not None and _becomes(value, change.old) and value == read(main[target], change.path)
            )
            if not _becomes(value, change.new) or is_still_old:
                return Result.WRONG
        asked |= {(target, *change.path) for change in write.changes} or {(target,)}
    more = [path for path in changed if not any(path[: len(each)] == each[: len(path)] for each in asked)]
    return Result.MORE if more else Result.EDIT if changed else Result.WRONG


def _differences(old: Manifests, new: Manifests) -> Iterator[tuple[str, ...]]:
    for target in old.keys() | new.keys():
        if target in old and target in new:
            yield from ((target, *change.path) for change in full_diff(_plain(old[target]), _plain(new[target])))
        else:
            yield (target,)


def _plain(node: Any) -> Any:
    """Without nulls and empty lists, and with items in the order of their names, as Kustomize reorders them."""
    if isinstance(node, dict):
        return {key: _plain(value) for key, value in node.items() if value not in (None, [])}
    if isinstance(node, list):
        return sorted(map(_plain, node), key=lambda item: str(dig(item, "name", default="")))
    return node


def _becomes(written: Any, stored: Any) -> bool:
    """Whether the API server may store a manifest's value so, with its defaults and its spelling of quantities."""
    written, stored = _plain(written), _plain(stored)
    if isinstance(written, dict) and isinstance(stored, dict):
        return all(_becomes(value, stored.get(key)) for key, value in written.items())
    if isinstance(written, list) and isinstance(stored, list):
        return len(written) == len(stored) and all(map(_becomes, written, stored))
    with suppress(ValueError, TypeError):
        return bool(parse_quantity(written) == parse_quantity(stored))
    return bool(written == stored or not (written or stored))


def _releases_of(truth: RecordedTruth) -> list[Manifests]:
    """The healthy manifests, and then each release."""
    if (candidate := candidate_named(truth.name)) is None:
        raise UsageError(f"{truth.name[:80]!r} is no mutant")
    home = min((ref.namespace for ref in truth.at_fault), key=len)
    # A neighbour's name is the application's namespace with a suffix.
    namespace = home.removesuffix(candidate.source.application.place_of(home).replace("@", "-"))
    healthy = candidate.source.manifests(candidate.source.values(candidate.seed), namespace)
    return [healthy, *truth.mutant.releases(healthy)]


class _SyncedCluster:
    """A stand-in for the reader: the recorded objects, as if an Application had synced a release each second."""

    def __init__(self, objects: Mapping[Ref, Json], releases: list[Manifests], source: Json, hashes: list[str]) -> None:
        self._objects, self._releases = objects, releases
        history = [{"revision": each, "deployedAt": _time(number)} for number, each in enumerate(hashes)]
        self._application = {
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": APPLICATION, "namespace": "argocd"},
            "spec": {"source": source},
            "status": {"history": history},
        }

    def list_all(self, kind: str) -> list[Json]:
        return [self._application]

    def get(self, ref: Ref) -> Json | None:
        if (obj := self._objects.get(ref)) is None:
            return None
        versions = [release.get(name_of(obj)) for release in self._releases]
        sync = {"manager": "argocd-controller", "time": _time(versions.index(versions[-1])), "fieldsV1": {"f:spec": {}}}
        return _tracked(obj | {"metadata": obj["metadata"] | {"managedFields": [sync]}})

    def tracking(self, change: DryRun) -> DryRun:
        """The change, where an object that it makes again has the annotation that Argo CD had given it."""
        steps = [
            step.model_copy(
                update={"writes": [w.model_copy(update={"body": w.body and _tracked(w.body)}) for w in step.writes]}
            )
            for step in change.steps
        ]
        return change.model_copy(update={"steps": steps})


def _tracked(obj: Json) -> Json:
    ref, metadata = Ref.of(obj), obj["metadata"]
    mark = {ARGO_TRACKING: f"{APPLICATION}:/{ref.kind}:{ref.namespace}/{ref.name}"}
    return obj | {"metadata": metadata | {"annotations": metadata.get("annotations", {}) | mark}}


def _time(release: int) -> str:
    return datetime.fromtimestamp(1 + release, UTC).isoformat()
