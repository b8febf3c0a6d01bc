"""Finds the commit whose rendered result is a wanted diff. It only reads the repository."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import PurePath
from typing import Any

from kubernetes.utils import parse_quantity

from pawl.config.settings import GitConfig
from pawl.domain.diff import Change, Path, apply, full_diff, read
from pawl.domain.errors import GitError, NoCommitError, PawlError
from pawl.domain.git import SHORT, Commit, GitLocation
from pawl.domain.objects import Json, Ref, annotations_of
from pawl.domain.plans import DryRun, Step, Write
from pawl.domain.redaction import credentials_in
from pawl.domain.risk import Risk
from pawl.evidence.history import body_of
from pawl.evidence.managed_by import HELM_RELEASE
from pawl.evidence.reconcilers import Reconciler, Source, reconciler_of
from pawl.gitops.edits import GUESSES, Edit, additions_for, edits_for, pieces_of
from pawl.gitops.rendering import KUSTOMIZATIONS, Objects, Renderer, find, pruned
from pawl.gitops.repository import Checkout, project_of
from pawl.gitops.workspace import workspace_for
from pawl.gitops.yaml_text import keys_at
from pawl.tools.kube.client import KubeReader

_CONTENT_HASH = re.compile(r"-[bcdfghkmt2456789]{10}$")
"""What Kustomize appends to the name of a ConfigMap that it generates."""
_CHECKSUM = re.compile(r"[0-9a-f]{32,}")
_SET_IN_THE_CLUSTER = re.compile(
    r"(\w+\.toolkit\.fluxcd\.io|argocd\.argoproj\.io|meta\.helm\.sh|(kubectl|deployment)\.kubernetes\.io|pawl)/"
)
COMMITS_SEARCHED = 200
SideEffects = Mapping[Ref, tuple[Json | None, Json | None]]
"""The objects that a revert changes beyond the wanted diff, each as it would be without the rest and with it."""


def commit_for(
    config: GitConfig, kube: KubeReader, change: DryRun, risk_of: Callable[[SideEffects], Risk] | None = None
) -> Commit:
    """The edit that renders to exactly this change, or else the revert of the suspect commit if that makes it.

    A revert that changes more is offered only with `risk_of`, which may raise RefusedError.
    Raises NoCommitError with why there is neither, and GitError if the forge cannot be read.
    """
    # What restarts pods or reruns a Job is done once, and is no part of the manifests.
    writes = [w for step in change.steps for w in step.writes if not (w.refresh or _is_a_rerun(step, w))]
    owner, location = _origin(config, kube, writes)
    with workspace_for(config) as workspace:
        checkout = Checkout(workspace, project_of(config, location.repository))
        if (branch := checkout.branch_named(location.revision)) is None:
            raise NoCommitError(f"it is deployed from {location.revision}, which is no branch of {checkout.project}")
        base = checkout.switch_to(f"refs/heads/{branch}")
        renderer = Renderer(workspace, owner.sources, location.revision, checkout)
        search = _Search(renderer, checkout, writes, renderer.render())
        places, reverts = search.run(location)
        more = search.side_effects() if reverts else {}
        if more and not risk_of:
            raise NoCommitError("only a revert makes this change, and it changes more")
        caveats = [
            f"the revert also changes {field} of {ref}"
            for ref, (old, new) in more.items()
            for field in ([each.field for each in full_diff(old, new)] if old and new else ["the existence"])
        ]
        shared = [file for file in checkout.changed_files() if not _is_own(location, file)]
        caveats += [f"other applications may use {file} too" for file in shared]
        if any(_is_a_rerun(step, write) for step in change.steps for write in step.writes):
            caveats.append("a commit reruns no Job, so the repair may show only in its next run")
        if any(write.refresh for write in change.writes):
            caveats.append("a commit restarts no pod, unless the rendered pod template changes with it")
        return Commit(
            project=checkout.project,
            branch=branch,
            base=base,
            patch=checkout.patch(),
            places=places,
            reverts=reverts,
            caveats=[*caveats, *sorted(renderer.caveats)],
            risk=risk_of(more) if more and risk_of else None,
            fetched_by=owner.fetched_by,
            synced_by=Ref.of(owner.obj) if owner.obj else None,
        )


def inverse_of(config: GitConfig, commit: Commit) -> Commit:
    """The commit that takes a merged one back, on its branch as that is now."""
    with workspace_for(config) as workspace:
        checkout = Checkout(workspace, commit.project)
        checkout.stage(commit)
        with_context = checkout.git("diff", "--cached", "--binary", "--full-index", "--no-renames")
        base = checkout.switch_to(f"refs/heads/{commit.branch}")
        try:
            checkout.git("apply", "--reverse", "--3way", stdin=with_context)
        except GitError as error:
            raise NoCommitError(f"its lines have been changed since: {error}") from error
        if not (patch := checkout.patch()):
            raise NoCommitError("it was never merged, or has been reverted already")
        return Commit(project=commit.project, branch=commit.branch, base=base, patch=patch)


def contains(config: GitConfig, commit: Commit, revisions: list[str], merge: str) -> bool:
    """Whether one of these commits is the merge, or follows it on the branch that it was merged into."""
    if merge in revisions or not set(revisions) - {commit.base}:
        return merge in revisions
    with workspace_for(config) as workspace:
        checkout = Checkout(workspace, commit.project)
        head = checkout.fetch(f"refs/heads/{commit.branch}", depth=COMMITS_SEARCHED)
        if merge not in checkout.git("rev-list", head).split():
            raise GitError(f"{merge[:SHORT]} is not among the last {COMMITS_SEARCHED} commits of {commit.branch}")
        return not set(revisions).isdisjoint(checkout.git("rev-list", "--ancestry-path", f"{merge}..{head}").split())


def values_to_change(config: GitConfig | None, kube: KubeReader, change: DryRun) -> list[str]:
    """For a Helm release in `git.releases`, a warning that names the values which would keep the change."""
    if not (config and config.releases and any(_release_of(config, kube.get(w.target) or {}) for w in change.writes)):
        return []
    try:
        places = commit_for(config, kube, change).places
    except PawlError as error:
        return [f"Pawl cannot name the value to change: {error}"]
    return [f"To keep this change, edit {' and '.join(places)}"] if places else []


def _is_a_rerun(step: Step, write: Write) -> bool:
    return write.verb == "create" and write.target != step.call.target


def _release_of(config: GitConfig, obj: Json) -> Reconciler | None:
    annotations = annotations_of(obj) if obj else {}
    name, namespace = annotations.get(HELM_RELEASE), annotations.get("meta.helm.sh/release-namespace")
    for each in config.releases:
        if (each.name, each.namespace) == (name, namespace):
            url, helm = config.url_of(each.project), {"valueFiles": [f"/{file}" for file in each.values]}
            source = Source(url, each.branch, each.chart, release=each.name, namespace=each.namespace, helm=helm)
            location = GitLocation(repository=url, revision=each.branch, path=each.chart, values_files=each.values)
            return Reconciler(f"the Helm release {each.name}", sources=[source], location=location)
    return None


def _origin(config: GitConfig, kube: KubeReader, writes: list[Write]) -> tuple[Reconciler, GitLocation]:
    """What deploys all the writes' targets, and the place that a commit would go to."""
    if not writes or any(write.verb not in ("patch", "create") for write in writes):
        raise NoCommitError("Git holds no restart, rerun, eviction or runbook")
    found: list[tuple[Reconciler, GitLocation]] = []
    for write in writes:
        obj = write.body or kube.get(write.target)
        owner = obj and (reconciler_of(kube, obj, write.changes) or _release_of(config, obj))
        if not (owner and owner.location and owner.sources):
            why = f"{owner.name} or its source could not be read, or is not in Git" if owner else "nothing names one"
            raise NoCommitError(f"Pawl knows no repository for {write.target}: {why}")
        if found and found[0][0].sources != owner.sources:
            raise NoCommitError(f"{writes[0].target} and {write.target} are deployed from different sources")
        found.append((owner, owner.location))
    return found[0]


def _is_own(location: GitLocation, file: str) -> bool:
    """Whether a file is this application's alone. A chart beside values files, or a base, may serve several."""
    return file in location.values_files if location.values_files else PurePath(file).is_relative_to(location.path)


@dataclass
class _Search:
    """Tries edits in the checkout, and keeps those that bring the rendered objects closer to the wanted ones."""

    renderer: Renderer
    checkout: Checkout
    writes: list[Write]
    before: Objects

    def __post_init__(self) -> None:
        # A chart may draw a random value each time.
        again = self.renderer.render() if self.renderer.values else self.before
        self._random = {(ref, change.path) for ref, change in _changes(self.before, again)}

    def run(self, location: GitLocation) -> tuple[list[str], str]:
        """Returns the places that it edited, or else the commit that it reverted. It prefers what adds no override."""
        try:
            return self._edit(may_add=False), ""
        except NoCommitError as error:
            why = error
        with suppress(NoCommitError):
            if (commit := self._revert(location, why)) and not self.side_effects():
                return [], commit
        self._reset()
        with suppress(NoCommitError):
            return self._edit(may_add=True), ""
        return [], self._revert(location, why)

    def _reset(self) -> None:
        self.checkout.git("reset", "--quiet", "--hard")

    def _edit(self, may_add: bool) -> list[str]:
        """Edits until the result is the wanted one, and returns the places. Else it leaves the files as they were."""
        wanted, now, places = self._wanted(), self.before, list[str]()
        while left := self._left(now, wanted):
            ref, change = next(each for each in _changes(now, wanted) if (each[0], each[1].path) not in self._random)
            edits = edits_for(self.renderer, ref, change) if change.path else ()
            for edit in chain(edits, additions_for(self.renderer, ref, change, now.get(ref)) if may_add else ()):
                text = edit.file.read_bytes()
                edit.file.write_bytes(edit.text.encode())
                with suppress(NoCommitError):
                    if self._left(after := self._rendered(), wanted) < left:
                        now, places = after, [*places, self._place(text.decode(), edit)]
                        break
                edit.file.write_bytes(text)
            else:
                self._reset()
                failure = f"no edit that Pawl tried renders {change.field} of {ref} as wanted, and nothing else"
                raise NoCommitError(failure if change.path else f"Git lacks {ref}")
        if not places:
            raise NoCommitError("the wanted fields differ each time that the chart is rendered")
        return list(dict.fromkeys(places))

    def _revert(self, location: GitLocation, why: NoCommitError) -> str:
        """Reverts the commit that removed a missing object, or the suspect one, and returns it."""
        paths = {str(file.relative_to(self.checkout.root)) for file in self.renderer.inputs}
        # A file that the commit deleted is no input now. It lay beside one.
        beside = {str(PurePath(path).parent) for path in paths if PurePath(path).name in KUSTOMIZATIONS}
        within = ["--", *filter(None, paths | beside | {location.path, *location.values_files})]
        for commit, parent, naming in self._removals(within):
            for only in (naming, []):
                with suppress(NoCommitError):
                    return self._take_back(commit, parent, [*only, *within], why)
                self._reset()
        if not location.suspect:
            raise NoCommitError(f"{why}, and no commit is known that could be reverted") from why
        suspect, last_good = map(self.checkout.fetch, (location.suspect, location.last_good))
        return self._take_back(suspect, last_good, within, why)

    def side_effects(self) -> SideEffects:
        """What the checkout now changes besides the wanted fields. The repaired namespace is given its live name."""
        after, more = self._rendered(), dict[Ref, list[Change]]()
        asked = {find(after, write.target): write for write in self.writes}
        for ref, change in _changes(self.before, after):
            paths = [each.path for each in asked[ref].changes] or [()] if ref in asked else []
            if (ref, change.path) not in self._random and not any(change.path[: len(p)] == p for p in paths):
                more.setdefault(ref, []).append(change)
        homes = {ref.namespace: write.target.namespace for ref, write in asked.items() if ref}
        return {
            Ref.to(ref.group_kind, homes.get(ref.namespace, ref.namespace), ref.name): (
                apply(after[ref], [each.inverse() for each in changes]) if changes[0].path else changes[0].old,
                after.get(ref),
            )
            for ref, changes in more.items()
        }

    def _removals(self, within: list[str]) -> Iterator[tuple[str, str, list[str]]]:
        """The latest commits that add or remove a missing object's name, each with its parent and Git's filter."""
        for write in (write for write in self.writes if write.verb == "create" and not find(self.before, write.target)):
            head = self.checkout.fetch(self.checkout.git("rev-parse", "HEAD").strip(), depth=COMMITS_SEARCHED)
            naming = ["--pickaxe-regex", f"-S(^|[^[:alnum:]]){re.escape(write.target.name)}($|[^[:alnum:]])"]
            log = self.checkout.git("log", "--first-parent", f"-{GUESSES}", "--format=%H %P", *naming, head, *within)
            yield from ((hashes[0], hashes[1], naming) for hashes in map(str.split, log.splitlines()) if hashes[1:])

    def _take_back(self, commit: str, earlier: str, files: list[str], why: NoCommitError) -> str:
        failure = f"{why}, and the revert of {commit[:SHORT]}"
        patch = self.checkout.git("diff", "--binary", commit, earlier, *files)
        try:
            if patch:
                self.checkout.git("apply", "--3way", stdin=patch)
            after = self._rendered()
        except (GitError, NoCommitError) as error:
            raise NoCommitError(f"{failure} fails: {error}") from error
        changed = [self.checkout.root / name for name in self.checkout.changed_files()]
        if any(file.is_relative_to(frozen) for file in changed for frozen in self.renderer.frozen):
            raise NoCommitError(f"{failure} changes a chart that Flux fetches again only with a new version")
        if not all(self._is_made(write, after) for write in self.writes):
            raise NoCommitError(f"{failure} would not make this change") from why
        return commit

    def _wanted(self) -> Objects:
        wanted = dict(self.before)
        for write in self.writes:
            ref = find(wanted, write.target)
            if write.verb == "create" and ref:
                raise NoCommitError(f"Git already has {write.target}: sync it")
            if write.verb == "create":
                manifest = _as_manifest(write.body, any(each.namespace == write.target.namespace for each in wanted))
                # Flux may have filled a Secret's value in.
                if {*credentials_in(manifest)} - {*credentials_in(list(self.before.values()))}:
                    raise NoCommitError(f"Git lacks {write.target}, which holds a credential")
                wanted[Ref.of(manifest)] = manifest
                continue
            if ref is None:
                raise NoCommitError(f"{write.target} is not among the objects that the repository renders")
            if "sops" in wanted[ref]:
                raise NoCommitError(f"{write.target} is encrypted with SOPS, and Pawl has no key")
            changes = [change for change in write.changes if not _is_in(wanted[ref], change)]
            if not changes:
                raise NoCommitError(f"Git already has the wanted values of {write.target}: sync it")
            if other := [c for c in changes if not _is_part(read(wanted[ref], c.path), c.old)]:
                why = "it may come from a variable, a Secret or a later commit"
                raise NoCommitError(f"{other[0].field} of {write.target} has another value in Git: {why}")
            try:
                wanted[ref] = apply(wanted[ref], changes)
            except LookupError as error:
                raise NoCommitError(f"{write.target} has another shape in Git: {error}") from error
        return wanted

    def _is_made(self, write: Write, after: Objects) -> bool:
        old, new = (objects.get(find(objects, write.target) or write.target) for objects in (self.before, after))
        if write.verb == "create" or old is None or new is None:
            return write.verb == "create" and old is None and new is not None and _is_part(body_of(new), write.body)
        return old != new and all(_is_in(new, change) for change in write.changes)

    def _rendered(self) -> Objects:
        """With generated ConfigMaps under the names that they had, since those follow from their content."""
        after = self.renderer.render()
        gone = {_CONTENT_HASH.sub("", ref.name): ref.name for ref in self.before if ref not in after}
        for ref in [ref for ref in after if ref not in self.before and _CONTENT_HASH.sub("", ref.name) in gone]:
            renamed = json.dumps(list(after.values())).replace(ref.name, gone[_CONTENT_HASH.sub("", ref.name)])
            after = {Ref.of(obj): obj for obj in json.loads(renamed)}
        return after

    def _left(self, now: Objects, wanted: Objects) -> Counter[tuple[Ref, Path, str, str]]:
        """Each piece in which the objects still differ from the wanted ones."""
        changes = [(ref, change) for ref, change in _changes(now, wanted) if (ref, change.path) not in self._random]
        return Counter((ref, c.path, *piece) for ref, c in changes for piece in pieces_of(c.old, c.new) or [("", "")])

    def _place(self, text: str, edit: Edit) -> str:
        """Such as `prod/values.yaml:12 (image.tag)`."""
        at = next(n for n, (old, new) in enumerate(zip_longest(text, edit.text)) if old != new)
        line, keys = (
            text.count("\n", 0, at) + 1,
            ".".join(keys_at(text if len(edit.text) < len(text) else edit.text, at)),
        )
        return f"{edit.file.relative_to(self.checkout.root)}:{line}" + (f" ({keys})" if keys else "")


def _as_manifest(body: Json, with_namespace: bool) -> Json:
    metadata = {key: body["metadata"].get(key) for key in ("name", *(["namespace"] if with_namespace else []))}
    for part in ("labels", "annotations"):
        marks = body["metadata"].get(part, {})
        metadata[part] = {key: value for key, value in marks.items() if not _SET_IN_THE_CLUSTER.match(key)} or None
    return dict(pruned({"apiVersion": body["apiVersion"], "kind": body["kind"], "metadata": metadata, **body_of(body)}))


def _changes(old: Objects, new: Objects) -> Iterator[tuple[Ref, Change]]:
    """The differences, less the checksums by which a chart restarts pods when their configuration changes."""
    for ref in {**old, **new}:
        if ref not in old or ref not in new:
            yield ref, Change(path=(), old=old.get(ref), new=new.get(ref))
        elif old[ref] != new[ref]:
            for change in full_diff(old[ref], new[ref]):
                if change.path[-2:-1] != ("annotations",) or not all(
                    _CHECKSUM.fullmatch(str(v)) for v in (change.old, change.new)
                ):
                    yield ref, change


def _is_in(rendered: Json, change: Change) -> bool:
    """Whether a rendered object has a change's new value."""
    value = read(rendered, change.path)
    if value is None or value == change.new:
        return bool(value == change.new)
    return _is_part(value, change.new) and not _is_part(value, change.old)


def _is_part(rendered: Any, live: Any) -> bool:
    """Whether the API server may have made `live` of a rendered value, by adding defaults or respelling a quantity."""
    if isinstance(rendered, dict) and isinstance(live, dict):
        return all(_is_part(value, live.get(key)) for key, value in rendered.items() if value or key in live)
    if isinstance(rendered, list) and isinstance(live, list):
        return len(rendered) == len(live) and all(map(_is_part, rendered, live))
    with suppress(ValueError, TypeError):
        return bool(rendered in (None, live) or parse_quantity(rendered) == parse_quantity(live))
    return False
