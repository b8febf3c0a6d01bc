"""Puts the draft together, and saves it."""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from pawl.config import EndpointConfig, Writes, explain, parse
from pawl.config.files import expanded
from pawl.config.section import NAMESPACE_PATTERN
from pawl.domain.errors import UsageError
from pawl.domain.objects import Json
from pawl.sensing.view import namespace_uid
from pawl.service.drafting.finding import find_prometheus
from pawl.service.drafting.slos import Drafted, Harvest, draft_slos
from pawl.service.drafting.text import file_text
from pawl.service.namespaces import is_writable, visible_namespaces
from pawl.tools.connection import load_credentials
from pawl.tools.endpoint import address_of
from pawl.tools.kube import KubeReader
from pawl.tools.prometheus import Prometheus

WITHOUT_PROMETHEUS = (
    "without Prometheus, Pawl sees crashing pods, stuck rollouts and broken Services, but not failing or slow "
    "requests: it misses such incidents, and cannot tell if a repair harms requests. Name one with --prometheus"
)
WITHOUT_SLOS = "no request metric that Pawl knows gave an SLO, so only alerts show failing requests: add your own"


@dataclass(frozen=True)
class Draft:
    context: str
    prometheus: EndpointConfig | None
    slos: list[Drafted]
    notes: list[str]
    text: str


def endpoint_from(
    address: str | None, token_file: Path | None, ca_file: Path | None, headers: Sequence[str]
) -> EndpointConfig | None:
    """Paths become absolute, so that the file works from any directory."""
    is_url = "://" in (address or "")
    if (token_file or ca_file or headers) and not is_url:
        raise UsageError("--token-file, --ca-file and --header go with --prometheus URL")
    if address is None:
        return None
    if not all(re.match(r"[-\w.]+=", header) for header in headers):
        raise UsageError("--header takes NAME=VALUE")
    settings = {
        "url" if is_url else "service": address,
        "token_file": token_file and expanded(token_file).absolute(),
        "ca_file": ca_file and expanded(ca_file).absolute(),
        "headers": dict(header.split("=", 1) for header in headers),
    }
    try:
        return EndpointConfig.model_validate(settings)
    except ValidationError as error:
        problem = explain(error) if is_url else "give a URL with its scheme, or NAMESPACE/NAME:PORT"
        raise UsageError(f"--prometheus: {problem}") from error


def draft(context: str | None, namespaces: Sequence[str], given: EndpointConfig | None, search: bool) -> Draft:
    """For the given namespaces, or else for all that are not protected."""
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

    harvest = Harvest(notes=[WITHOUT_PROMETHEUS])
    if settings:
        harvest = draft_slos(Prometheus(settings, kube), wanted)
        harvest.notes += [] if harvest.slos else [WITHOUT_SLOS]
    # To name a protected namespace under `writes` would lift its protection.
    writable = [namespace for namespace in namespaces if is_writable(Writes(), namespace)]
    notes += [*harvest.notes, *map(_already_broken, (each for each in harvest.slos if each.value > each.slo.max))]
    if present is None:
        notes.append("namespaces may not be listed, which `pawl serve` needs unless they are named: give -n")
    text = file_text(kube.context, settings, harvest.slos, namespaces, writable, notes)
    parse(text, "the draft")
    return Draft(kube.context, settings, harvest.slos, notes, text)


def refuse_to_overwrite(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} exists, and was left alone: give --force to replace it, or another --output")


def save(made: Draft, path: Path, replace: bool) -> None:
    """A draft that may hold a credential is for its owner's eyes only."""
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


def draft_document(made: Draft, path: Path | None) -> Json:
    return {
        "file": path and str(path),
        "context": made.context,
        "prometheus": made.prometheus and address_of(made.prometheus),
        "slos": [each.slo.model_dump(exclude_none=True) | {"value": each.value} for each in made.slos],
        "notes": made.notes,
    }


def _create(path: Path, text: str, private: bool) -> Path:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    return path


def _already_broken(drafted: Drafted) -> str:
    slo = drafted.slo
    return f"{slo.name} in {slo.namespace} is already at {drafted.value:.3g}, above its max: raise that if it is usual"
