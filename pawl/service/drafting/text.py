"""The drafted file, commented for whoever reviews it."""

import json
from collections.abc import Iterator, Sequence

from pawl.config import Check, PrometheusConfig
from pawl.domain.redaction import printable
from pawl.service.drafting.slos import Drafted


def file_text(
    context: str,
    prometheus: PrometheusConfig | None,
    slos: Sequence[Drafted],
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


def _slos(slos: Sequence[Drafted]) -> Iterator[str]:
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
    return "# " + " ".join(printable(text).split())
