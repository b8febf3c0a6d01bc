"""Puts the drafted configuration together, renders it as commented YAML, and saves it."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from pawl.config import Check, PrometheusConfig, Writes, explain, parse
from pawl.config.files import expand_user
from pawl.config.settings import NAMESPACE_PATTERN
from pawl.domain.errors import UsageError
from pawl.domain.redaction import one_line
from pawl.evidence.cluster_labels import cluster_labels_in
from pawl.evidence.cluster_state import namespace_uid
from pawl.service.init.discovery import draft_checks, find_prometheus
from pawl.service.init.slos import DraftedSlo, DraftedSlos, draft_slos
from pawl.service.namespaces import is_writable, visible_namespaces
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.connection import load_credentials
from pawl.tools.prometheus import Prometheus


def file_text(
    context: str,
    prometheus: PrometheusConfig | None,
    slos: Sequence[DraftedSlo],
    checks: Sequence[Check],
    watched: Sequence[str],
    writable: Sequence[str],
    notes: Sequence[str],
) -> str:
    """The YAML of the drafted configuration, with comments for whoever reviews it."""
    head = [
        _comment(f"Drafted by `pawl init` for the context {context}. Review it, then check it with `pawl doctor`."),
        "# `pawl schema` prints every setting.",
        *(_comment(f"Note: {note}") for note in notes),
    ]
    parts = [head, _prometheus(prometheus), _slos(slos), _checks(checks), _scope(watched, writable)]
    return "\n\n".join("\n".join(part) for part in parts) + "\n"


def _prometheus(settings: PrometheusConfig | None) -> Iterator[str]:
    if settings is None:
        yield "# prometheus:"
        yield "#   url: https://prometheus.example.com"
        yield "#   service: monitoring/prometheus:9090   # instead of url: through the API server's proxy"
        return
    yield "prometheus:"
    if settings.service:
        yield f"  service: {_quoted(settings.service)}   # through the API server's proxy"
    for key in ("url", "token_file", "ca_file"):
        if value := getattr(settings, key):
            yield f"  {key}: {_quoted(str(value))}"
    if settings.headers:
        yield f"  headers: {_quoted({name: value.get_secret_value() for name, value in settings.headers.items()})}"
    if settings.labels:
        yield f"  labels: {_quoted(settings.labels)}   # which series and alerts are this cluster's"


def _slos(slos: Sequence[DraftedSlo]) -> Iterator[str]:
    yield "# Higher is worse, and a value above max is a symptom. Set each max to what your users can bear."
    yield "slos:" if slos else "slos: []"
    for drafted in slos:
        slo = drafted.slo
        yield f"  # The {drafted.about}. It was {drafted.value:.3g} when this was drafted."
        yield f"  - name: {slo.name}"
        yield f"    namespace: {_quoted(slo.namespace)}"
        yield f"    max: {slo.max:g}"
        yield f"    query: >-\n      {slo.query}"


def _checks(checks: Sequence[Check]) -> Iterator[str]:
    yield "# Requests that Pawl sends by itself. Each has just passed, and one that fails is a symptom."
    yield "# A path that does real work, such as reading from the database, shows more than a readiness path."
    yield "checks:" if checks else "checks: []"
    for check in checks:
        settings = check.model_dump(exclude_defaults=True) | {"port": int(check.port or 0), "path": check.path}
        yield f"  - {{{', '.join(f'{key}: {_quoted(value)}' for key, value in settings.items())}}}"


def _scope(watched: Sequence[str], writable: Sequence[str]) -> Iterator[str]:
    yield "# Pawl changes nothing without an approval, and then only here."
    yield "writes:"
    yield "  enabled: true"
    if not watched:
        yield "  # namespaces: [one, another]   # without a list: all but kube-*, openshift* and *-system"
        return
    yield f"  namespaces: {_quoted(list(writable))}"
    yield "lock_scope: namespace"
    yield "\nservice:"
    yield f"  namespaces: {_quoted(list(watched))}   # that `pawl serve` watches"


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _comment(text: str) -> str:
    return f"# {one_line(text)}"


WITHOUT_PROMETHEUS = (
    "without Prometheus, Pawl sees crashing pods, stuck rollouts and broken Services, but not failing or slow "
    "requests other than its own checks. Name one with --prometheus"
)
WITHOUT_SLOS = (
    "no request metric that Pawl knows gave an SLO, so only alerts and checks show failing requests: add your own"
)


@dataclass(frozen=True)
class Draft:
    """A drafted configuration: what was found, and the text of the file."""

    context: str
    prometheus: PrometheusConfig | None
    slos: list[DraftedSlo]
    checks: list[Check]
    notes: list[str]
    text: str


def endpoint_from(
    address: str | None, token_file: Path | None, ca_file: Path | None, headers: Sequence[str]
) -> PrometheusConfig | None:
    """The Prometheus settings that the flags give. Paths become absolute, so that the file works from any directory."""
    is_url = "://" in (address or "")
    if ((token_file or ca_file) and not is_url) or (headers and not address):
        raise UsageError("--token-file and --ca-file go with --prometheus URL, and --header with any --prometheus")
    if address is None:
        return None
    if not all(re.match(r"[-\w.]+=", header) for header in headers):
        raise UsageError("--header takes NAME=VALUE")
    settings = {
        "url" if is_url else "service": address,
        "token_file": token_file and expand_user(token_file).absolute(),
        "ca_file": ca_file and expand_user(ca_file).absolute(),
        "headers": dict(header.split("=", 1) for header in headers),
    }
    try:
        return PrometheusConfig.model_validate(settings)
    except ValidationError as error:
        problem = explain(error) if is_url else "give a URL with its scheme, or NAMESPACE/NAME:PORT"
        raise UsageError(f"--prometheus: {problem}") from error


def draft(
    context: str | None,
    namespaces: Sequence[str],
    given: PrometheusConfig | None,
    search: bool,
    labels: Sequence[str] = (),
) -> Draft:
    """Drafts a configuration for the given namespaces, or else for all that are not protected."""
    credentials = load_credentials(context)
    kube, namespaces = KubeReader(credentials), list(dict.fromkeys(namespaces))
    for namespace in namespaces:
        namespace_uid(kube, namespace)
    present = namespaces or visible_namespaces(kube)
    settings, notes = given, list[str]()
    if search and not given:
        settings, notes = find_prometheus(kube, [*namespaces, credentials.namespace])

    def wanted(namespace: str) -> bool:
        # A label may hold anything, and its value goes into a query.
        exists = re.fullmatch(NAMESPACE_PATTERN, namespace) and (present is None or namespace in present)
        return bool(exists) and (bool(namespaces) or is_writable(Writes(), namespace))

    drafted = DraftedSlos(notes=[WITHOUT_PROMETHEUS])
    covered = list(filter(wanted, present or []))
    if settings:
        settings, on_clusters = _for_this_cluster(_labelled(settings, labels), kube, covered)
        notes += on_clusters
        drafted = draft_slos(Prometheus(settings, kube), wanted, settings.labels)
        drafted.notes += [] if drafted.slos else [WITHOUT_SLOS]
    # To name a protected namespace under `writes` would lift its protection.
    writable = [namespace for namespace in namespaces if is_writable(Writes(), namespace)]
    notes += [*drafted.notes, *map(_already_broken, (each for each in drafted.slos if each.value > each.slo.max))]
    checks, unchecked = draft_checks(kube, covered)
    notes += unchecked
    if present is None:
        notes.append("namespaces may not be listed, which `pawl serve` needs unless they are named: give -n")
    text = file_text(kube.context, settings, drafted.slos, checks, namespaces, writable, notes)
    parse(text, "the draft")
    return Draft(kube.context, settings, drafted.slos, checks, notes, text)


def refuse_to_overwrite(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} exists, and was left alone: give --force to replace it, or another --output")


def save(made: Draft, path: Path, replace: bool) -> None:
    """Writes the draft. If it may hold a credential, only its owner can read the file."""
    settings = made.prometheus
    private = bool(settings and (settings.headers or (settings.url and settings.url.password)))
    try:
        if not replace:
            _create(path, made.text, private)
            return
        target = path.resolve()
        if target.exists() and not target.is_file():
            raise UsageError(f"{path} is not a regular file")
        with tempfile.TemporaryDirectory(dir=target.parent) as beside:
            _create(Path(beside, target.name), made.text, private).replace(target)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def _labelled(settings: PrometheusConfig, labels: Sequence[str]) -> PrometheusConfig:
    pairs = dict(label.partition("=")[::2] for label in labels)
    try:
        return PrometheusConfig.model_validate({**dict(settings), "labels": pairs})
    except ValidationError as error:
        raise UsageError("--label takes NAME=VALUE, such as cluster=prod") from error


def _for_this_cluster(
    settings: PrometheusConfig, kube: KubeReader, namespaces: Sequence[str]
) -> tuple[PrometheusConfig, list[str]]:
    """Adds the label that picks this cluster, if Prometheus holds several clusters and no label was given."""
    found = [] if settings.labels else cluster_labels_in(settings, kube, namespaces)
    if not found:
        return settings, []
    clusters = next((each for each in found if each.ours), found[0])
    several = f"Prometheus has series with {len(clusters.values)} values of `{clusters.label}`"
    if clusters.ours is None or not clusters.certain:
        flag = f"--label {clusters.label}={clusters.ours or 'VALUE'}"
        return settings, [f"{several}. If they are Kubernetes clusters, name this one with {flag}"]
    chosen = settings.model_copy(update={"labels": {clusters.label: clusters.ours}})
    return chosen, [f"{several}, and this cluster's pods have {clusters.ours}: see prometheus.labels"]


def _create(path: Path, text: str, private: bool) -> Path:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    return path


def _already_broken(drafted: DraftedSlo) -> str:
    slo = drafted.slo
    return f"{slo.name} in {slo.namespace} is already at {drafted.value:.3g}, above its max: raise that if it is usual"
