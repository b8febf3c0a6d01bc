"""Reads the Argo CD Application, Flux Kustomization or Flux HelmRelease that deploys an object.

It tells whether a live change would be reverted, and which sources the object is rendered from.
"""

import math
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import re2

from pawl.domain.diff import Change, Path, read
from pawl.domain.errors import UsageError, suppress_status
from pawl.domain.git import GitLocation, commit_in
from pawl.domain.objects import Json, Ref, annotations_of, dig, epoch_seconds, labels_of, name_of
from pawl.evidence.history import FieldManager, author_of, authors_of
from pawl.tools.kube.client import KubeReader

ARGO_TRACKING = "argocd.argoproj.io/tracking-id"
KUSTOMIZE, HELM, SOURCE = (f"{name}.toolkit.fluxcd.io" for name in ("kustomize", "helm", "source"))
_SYNCERS = ("argocd-controller", "argocd-application-controller", "kustomize-controller", "helm-controller")
_OVERLAY_FIELDS = ("namePrefix", "nameSuffix", "commonLabels", "images", "replicas", "patches", "components")


@dataclass(frozen=True)
class Source:
    """A directory of a Git repository, or a packaged chart, with the settings that it is rendered with."""

    repository: str
    revision: str
    path: str | None = None
    """None for a packaged chart, and for a repository that only supplies values."""
    chart: str = ""
    alias: str = ""
    """Other sources' values files may begin with `$ALIAS/`."""
    release: str = ""
    namespace: str = ""
    helm: Json = field(default_factory=dict)
    """As an Application spells it: `valueFiles`, `values`, `valuesObject` and `parameters`."""
    helm_release: Json | None = field(default=None, compare=False)
    """The HelmRelease that supplies the values. An earlier source renders it."""
    overlay: Json = field(default_factory=dict)
    """The fields that the reconciler adds to the kustomization."""
    recurse: bool = True
    plugin: bool = False


@dataclass(frozen=True)
class Reconciler:
    """What deploys an object, and what it would do about a live change to it."""

    name: str
    """Such as `the Flux Kustomization flux-system/apps`."""
    obj: Json | None = None
    """None if it could not be read."""
    lenient_because: str = ""
    """Why it would leave the change in place for now. Empty if it would revert it, or may."""
    sources: Sequence[Source] = ()
    location: GitLocation | None = None
    fetched_by: Ref | None = None
    """The object that `commits_fetched_by` asks."""


def reconciler_of(kube: KubeReader, obj: Json, changes: Sequence[Change] = ()) -> Reconciler | None:
    return _argo(kube, obj, changes) or _kustomization(kube, obj, changes) or _helm_release(kube, obj, changes)


def commits_fetched_by(kube: KubeReader, ref: Ref) -> list[str]:
    """The commits that an Application, Kustomization or GitRepository works from now, one for each source."""
    status = _status_of(kube, ref)
    single = [dig(status, "sync", "revision"), status.get("lastAttemptedRevision"), dig(status, "artifact", "revision")]
    return list(filter(None, map(commit_in, filter(None, [*single, *dig(status, "sync", "revisions", default=[])]))))


def last_sync_of(kube: KubeReader, ref: Ref) -> str:
    """Tells one finished sync of an Application, Kustomization or HelmRelease from the next. Empty during one."""
    status = _status_of(kube, ref)
    if ref.kind == "Application":
        operation, compared = status.get("operationState", {}), status.get("sync", {})
        is_tried = all(dig(operation, "syncResult", key) == compared.get(key) for key in ("revision", "revisions"))
        is_done = compared.get("status") == "Synced" or (is_tried and "finishedAt" in operation)
        return str(status.get("reconciledAt", "")) if is_done else ""
    # Flux makes it Unknown during each sync of a Kustomization. A HelmRelease that is resumed has a new generation.
    ready: Json = next((each for each in status.get("conditions", []) if each.get("type") == "Ready"), {})
    is_done = ready.get("status") in ("True", "False")
    return f"{ready.get('observedGeneration')} at {ready.get('lastTransitionTime')}" if is_done else ""


def _status_of(kube: KubeReader, ref: Ref) -> Json:
    # Pawl has only the right to list Applications.
    listed = kube.list_all("Application", ref.namespace) if ref.kind == "Application" else [kube.get(ref) or {}]
    return next((each.get("status", {}) for each in listed if each and name_of(each) == ref.name), {})


def values_files_of(source: Source, sources: Sequence[Source]) -> Iterator[tuple[Source, str]]:
    """Each of a source's values files, as the source that holds it and its path from that one's root."""
    aliases = {f"${each.alias}": each for each in sources if each.alias}
    for name in source.helm.get("valueFiles", []):
        alias, _, rest = name.partition("/")
        holder, path = (aliases[alias], rest) if alias in aliases else (source, posixpath.join(source.path or "", name))
        yield holder, posixpath.normpath(path).lstrip("/")


def _argo(kube: KubeReader, obj: Json, changes: Sequence[Change]) -> Reconciler | None:
    if (tracked := _application_name(obj)) is None:
        return None
    name, (namespace, _, bare) = f"the Argo CD application {tracked or '(unnamed)'}", tracked.rpartition("_")
    named = []
    with suppress_status(403, 404):
        named = [each for each in kube.list_all("Application") if name_of(each) == bare]
    # Without a namespace, the name means the one beside Argo CD's controller.
    home = [a for a in named if Ref.of(a).namespace == (namespace or dig(a, "status", "controllerNamespace"))]
    if len(found := home or named) != 1:
        return Reconciler(name)
    application, spec = found[0], found[0].get("spec", {})
    automated = dig(spec, "syncPolicy", "automated", default={})
    rules = [rule for rule in spec.get("ignoreDifferences", []) if _argo_rule_selects(rule, obj)]
    ignored = [_pointer(each) for rule in rules for each in rule.get("jsonPointers", [])]
    ignored += [_jq_path(each) for rule in rules for each in rule.get("jqPathExpressions", [])]
    reasons = {
        "Self-heal is off": not (automated.get("selfHeal") and automated.get("enabled", True)),
        "It is paused": annotations_of(application).get("argocd.argoproj.io/skip-reconcile") == "true",
        "It ignores differences in these fields": _covers(ignored, obj, changes),
    }
    sources = [_argo_source(application, each) for each in spec.get("sources") or filter(None, [spec.get("source")])]
    past = [(epoch_seconds(each["deployedAt"]), each) for each in dig(application, "status", "history", default=[])]
    past.append((math.inf, dig(application, "status", "operationState", "syncResult", default={})))
    location = None
    if source := _defining(sources):
        at = sources.index(source)
        syncs = [
            (when, "".join((each.get("revisions") or [each.get("revision", "")])[at : at + 1])) for when, each in past
        ]
        location = _location(source, sources, syncs, _last_sync(obj, changes))
    return Reconciler(name, application, _first(reasons), sources, location, Ref.of(application))


def _application_name(obj: Json) -> str | None:
    ref = Ref.of(obj)
    tracked = re.fullmatch(r"([^:]+):[^/]*/([^:]+):([^/]*)/(.+)", annotations_of(obj).get(ARGO_TRACKING, ""))
    # The annotation is copied along with an object. It counts only on the one that it names.
    if tracked and (tracked[2], tracked[4]) == (ref.kind, ref.name) and ref.namespace in ("", tracked[3]):
        return tracked[1]
    if any(each.get("manager") == "argocd-controller" for each in dig(obj, "metadata", "managedFields", default=[])):
        labels = labels_of(obj)
        return labels.get("argocd.argoproj.io/instance") or labels.get("app.kubernetes.io/instance", "")
    return None


def _argo_source(application: Json, source: Json) -> Source:
    overlay = {key: value for key, value in source.get("kustomize", {}).items() if key in _OVERLAY_FIELDS}
    return Source(
        repository=source.get("repoURL", ""),
        revision=source.get("targetRevision") or "HEAD",
        path=None if source.get("chart") else source.get("path", None if source.get("ref") else "."),
        chart=source.get("chart", ""),
        alias=source.get("ref", ""),
        release=dig(source, "helm", "releaseName") or name_of(application),
        namespace=dig(application, "spec", "destination", "namespace", default=""),
        helm=source.get("helm", {}),
        overlay=overlay | ({"images": list(map(_image_override, overlay["images"]))} if "images" in overlay else {}),
        recurse=dig(source, "directory", "recurse", default=False),
        plugin="plugin" in source,
    )


def _image_override(text: str) -> Json:
    """Turns `[NAME=]IMAGE[:TAG][@DIGEST]` into an item of a kustomization's `images`."""
    name, _, image = text.rpartition("=")
    image, _, digest = image.partition("@")
    new_name, tag = image.rsplit(":", 1) if ":" in image.rpartition("/")[2] else (image, "")
    fields = {"name": name or new_name, "newName": new_name, "newTag": tag, "digest": digest}
    return {key: value for key, value in fields.items() if value}


def _argo_rule_selects(rule: Json, obj: Json) -> bool:
    ref, group = Ref.of(obj), obj["apiVersion"].rpartition("/")[0]
    named = rule.get("name", "") in ("", ref.name) and rule.get("namespace", "") in ("", ref.namespace)
    return named and fnmatchcase(group, rule.get("group", "")) and fnmatchcase(ref.kind, rule.get("kind", ""))


def _kustomization(kube: KubeReader, obj: Json, changes: Sequence[Change]) -> Reconciler | None:
    ref = _flux_owner(obj, "Kustomization", KUSTOMIZE)
    if ref is None or _is_marked(obj, f"{KUSTOMIZE}/reconcile", "disabled"):
        return None
    name, found = _flux_name(ref), _get(kube, ref)
    if found is None:
        return Reconciler(name)
    spec, status = found.get("spec", {}), found.get("status", {})
    reasons = {
        "It is suspended": spec.get("suspend"),
        "It is told not to apply this object again": _is_marked(obj, f"{KUSTOMIZE}/ssa", "ignore", "ifnotpresent"),
        "It ignores drift in these fields": _flux_ignores(spec.get("ignore", []), obj, changes),
    }
    source = _flux_source(kube, spec.get("sourceRef", {}), ref.namespace)
    if source is None or source.path is None:
        return Reconciler(name, found, _first(reasons))
    overlay = {key: value for key, value in spec.items() if key in _OVERLAY_FIELDS}
    source = replace(source, path=spec.get("path", "."), overlay=overlay)
    syncs = [
        (epoch_seconds(each["firstReconciled"]), dig(each, "metadata", "revision", default=""))
        for each in status.get("history", [])
    ]
    syncs.append((math.inf, status.get("lastAttemptedRevision", "")))
    location = _location(source, [source], syncs, _last_sync(obj, changes))
    return Reconciler(name, found, _first(reasons), [source], location, ref)


def _helm_release(kube: KubeReader, obj: Json, changes: Sequence[Change]) -> Reconciler | None:
    if (ref := _flux_owner(obj, "HelmRelease", HELM)) is None:
        return None
    name, found = _flux_name(ref), _get(kube, ref)
    if found is None:
        return Reconciler(name)
    spec, drift = found.get("spec", {}), dig(found, "spec", "driftDetection", default={})
    reasons = {
        "It is suspended": spec.get("suspend"),
        "It does not correct drift": drift.get("mode") != "enabled",
        "It ignores drift in this object": _is_marked(obj, f"{HELM}/driftDetection", "disabled"),
        "It ignores drift in these fields": _flux_ignores(drift.get("ignore", []), obj, changes),
    }
    # The values are in the HelmRelease, so the place to change is the one that the HelmRelease comes from.
    parent = _argo(kube, found, ()) or _kustomization(kube, found, ()) or Reconciler("")
    chart, location = _chart_of(kube, found), parent.location
    if location and not _last_sync(obj, changes):
        location = location.model_copy(update={"suspect": "", "last_good": ""})
    elif location is None and chart and chart.path is not None:
        location = _location(chart, [chart], [], None)
    fetched_by = parent.fetched_by or _source_ref(dig(spec, "chart", "spec", "sourceRef", default={}), ref.namespace)
    return Reconciler(name, found, _first(reasons), [*parent.sources, chart] if chart else [], location, fetched_by)


def _chart_of(kube: KubeReader, release: Json) -> Source | None:
    ref, spec = Ref.of(release), release.get("spec", {})
    chart = dig(spec, "chart", "spec", default={})
    source = _flux_source(kube, spec.get("chartRef") or chart.get("sourceRef", {}), ref.namespace)
    if source is None:
        return None
    target = spec.get("targetNamespace", "")
    name = spec.get("releaseName") or f"{target}-{ref.name}".lstrip("-")
    source = replace(source, release=name, namespace=target or ref.namespace, helm_release=release)
    files = [f"/{each}" for each in chart.get("valuesFiles", [])]
    if source.path is not None:
        return replace(source, path=chart.get("chart", "."), helm={"valueFiles": files})
    installed = read(release, ("status", "history", "[0]", "chartVersion"))
    source = replace(
        source, helm={"valueFiles": files}, revision=source.revision or installed or chart.get("version", "")
    )
    if chart:
        return replace(source, chart=chart.get("chart", ""))
    registry, _, name = source.repository.rpartition("/")
    return replace(source, repository=registry, chart=name)


def _flux_source(kube: KubeReader, reference: Json, namespace: str) -> Source | None:
    """Only a GitRepository's has a path."""
    kind, found = reference.get("kind", ""), _get(kube, _source_ref(reference, namespace))
    if not (url := dig(found, "spec", "url")):
        return None
    pins = dig(found, "spec", "ref", default={})
    if kind == "GitRepository":
        given = (pins[key] for key in ("commit", "name", "semver", "tag", "branch") if pins.get(key))
        return Source(url, next(given, "master").removeprefix("refs/heads/"), path=".")
    # An OCIRepository records the tag that it resolved as TAG@DIGEST.
    fetched = dig(found, "status", "artifact", "revision", default="").rpartition("@")[0]
    return Source(url, fetched or pins.get("tag", "") if kind == "OCIRepository" else "")


def _source_ref(reference: Json, namespace: str) -> Ref:
    kind, name = reference.get("kind", ""), reference.get("name", "")
    return Ref.to(f"{kind}.{SOURCE}", reference.get("namespace", namespace), name)


def _flux_owner(obj: Json, kind: str, group: str) -> Ref | None:
    name = labels_of(obj).get(f"{group}/name")
    return Ref.to(f"{kind}.{group}", labels_of(obj).get(f"{group}/namespace", ""), name) if name else None


def _flux_name(ref: Ref) -> str:
    return f"the Flux {ref.kind} " + f"{ref.namespace}/{ref.name}".lstrip("/")


def _flux_ignores(rules: list[Json], obj: Json, changes: Sequence[Change]) -> bool:
    """A target is a regular expression for each of these keys. One with a label selector is taken not to match."""
    ref, (group, _, version) = Ref.of(obj), obj["apiVersion"].rpartition("/")
    facts = {"group": group, "version": version, "kind": ref.kind, "name": ref.name, "namespace": ref.namespace}
    paths: list[Path] = []
    for rule in rules:
        with suppress(re2.error):
            if all(key in facts and re2.fullmatch(p, facts[key]) for key, p in rule.get("target", {}).items() if p):
                paths += map(_pointer, rule.get("paths", []))
    return _covers(paths, obj, changes)


def _get(kube: KubeReader, ref: Ref) -> Json | None:
    """None if it is missing or may not be read, or if the labels that name it are no valid name."""
    with suppress(UsageError), suppress_status(403):
        return kube.get(ref)
    return None


def _is_marked(obj: Json, key: str, *values: str) -> bool:
    return any(marks.get(key, "").lower() in values for marks in (labels_of(obj), annotations_of(obj)))


def _first(reasons: Mapping[str, object]) -> str:
    return next((reason for reason, holds in reasons.items() if holds), "")


def _pointer(text: str) -> Path:
    return tuple(part.replace("~1", "/").replace("~0", "~") for part in text.split("/")[1:])


def _jq_path(text: str) -> Path:
    """The parts of a path such as `.spec.containers[] | select(.name == "web").image`. Any other matches nothing."""
    text = re.sub(r'\[\]\??\s*\|\s*select\(\s*\.(\w+)\s*==\s*"([^"]*)"\s*\)(\s*\|\s*)?', r"[\1=\2]", text.strip())
    step = r'\.(\w+)\??|\.?\[?"([^"]*)"\]?|\[(\d+)\]|(\[\w*=?[^]]*\])\??'
    return (text,) if re.sub(step, "", text) else tuple(map("".join, re.findall(step, text))) or (text,)


def _covers(ignored: list[Path], obj: Json, changes: Sequence[Change]) -> bool:
    """Whether each change lies at or below one of these paths, which may name a list's item by its index."""

    def spellings(path: Path) -> set[str]:
        items, item = read(obj, path[:-1]), read(obj, path)
        in_list = isinstance(items, list) and item in items
        return {path[-1], "[]", str(items.index(item))} if in_list else {path[-1]}

    def is_below(path: Path, top: Path) -> bool:
        return len(top) <= len(path) and all(part in spellings(path[: n + 1]) for n, part in enumerate(top))

    return bool(changes) and all(any(is_below(change.path, top) for top in ignored) for change in changes)


def _defining(sources: Sequence[Source]) -> Source | None:
    """The Git source that a repair belongs in: the one with the values, or else the first."""
    in_git = [source for source in sources if source.repository and not source.chart]
    return next((source for source in in_git if source.alias), next(iter(in_git), None))


def _last_sync(obj: Json, changes: Sequence[Change]) -> FieldManager | None:
    """The reconciler's last edit of the object. None if someone else set these fields, so no commit is to blame."""
    latest = authors_of(obj) if changes else authors_of(obj)[:1]
    authors = list(filter(None, (author_of(obj, change.path) for change in changes))) or latest
    return next((author for author in authors if author.manager in _SYNCERS), None)


def _location(
    source: Source, sources: Sequence[Source], syncs: list[tuple[float, str]], edit: FieldManager | None
) -> GitLocation:
    """`syncs` gives each revision with the time at which its sync ended."""
    commits = [(at, commit_in(revision)) for at, revision in sorted(syncs) if commit_in(revision)]
    suspect = next((commit for at, commit in commits if edit and at >= edit.at), "")
    earlier = [commit for at, commit in commits if edit and at < edit.at]
    # A sync of the same commit again, as self-heal makes, says nothing of which commit changed the object.
    known = suspect and earlier and earlier[-1] != suspect
    files = [path for each in sources for holder, path in values_files_of(each, sources) if holder is source]
    return GitLocation(
        repository=re.sub(r"^(https?://)[^/]*@", r"\1", source.repository),
        revision=source.revision,
        path="" if source.path is None else posixpath.normpath(source.path),
        values_files=files,
        suspect=suspect if known else "",
        last_good=earlier[-1] if known else "",
    )
