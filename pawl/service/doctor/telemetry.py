"""Checks that Prometheus and Jaeger answer, that the data is fresh, and that each SLO could verify a change."""

from collections.abc import Iterator, Sequence

from pawl.config import Config, EndpointConfig, PrometheusConfig, Slo
from pawl.domain.errors import TelemetryError, UsageError
from pawl.domain.objects import Json
from pawl.domain.reports import a_few_of
from pawl.evidence.alert_list import NOT_SERVED
from pawl.evidence.cluster_labels import cluster_labels_in
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.metrics import Telemetry
from pawl.evidence.promql import Expression
from pawl.evidence.signal_queries import RuleCatalog
from pawl.service.doctor.results import CheckStatus, DoctorCheck
from pawl.tools.jaeger import Jaeger
from pawl.tools.kube.client import KubeReader
from pawl.tools.prometheus import Prometheus
from pawl.tools.telemetry_client import TelemetryStatusError, UntrustedCertificateError, address_of, headers_sent

STALE_AFTER_SCRAPES = 3
UNSEEN = "failing requests go unseen, and a repair is judged by the state of pods and Services alone"


def check_prometheus(config: Config, kube: KubeReader | None, namespaces: Sequence[str] = ()) -> Iterator[DoctorCheck]:
    if not (settings := config.prometheus):
        fix = "`pawl init` looks for one, and drafts SLOs from its metrics."
        loss = "failing requests are seen only where a check fails" if config.checks else UNSEEN
        yield DoctorCheck("prometheus", CheckStatus.WARNING, f"none is configured, so {loss}", fix)
        return
    try:
        prometheus = None if settings.service and not kube else Prometheus(settings, kube)
        if prometheus:
            prometheus.query("vector(1)")
        else:
            yield DoctorCheck(
                "prometheus", CheckStatus.UNCHECKED, "it is reached through the cluster, which has to answer first"
            )
    except (TelemetryError, UsageError) as error:
        prometheus = None
        yield _unreachable("prometheus", settings, error)
    if prometheus is None:
        yield from (
            DoctorCheck(_name(slo), CheckStatus.UNCHECKED, "Prometheus has to answer first") for slo in config.slos
        )
        return
    yield from _reachable("prometheus", settings)
    yield from _check_clusters(settings, kube, namespaces)
    telemetry = Telemetry(prometheus, config.slos, config.prometheus)
    yield _check_freshness(telemetry, has_slos=bool(config.slos))
    groups, rules = _check_rules(prometheus)
    yield rules
    yield from map(_check_ruler, prometheus.rulers)
    yield from (_check_slo(telemetry, groups, slo, config) for slo in config.slos)
    if not config.slos:
        fix = "`pawl init` drafts some from the request metrics that exist."
        yield DoctorCheck(
            "slos", CheckStatus.WARNING, "there are none, so only an alert can show failing requests", fix
        )


def check_jaeger(config: Config, kube: KubeReader | None) -> Iterator[DoctorCheck]:
    if not (settings := config.jaeger):
        return
    if not kube:
        yield DoctorCheck("jaeger", CheckStatus.UNCHECKED, "the cluster has to answer first")
        return
    try:
        Jaeger(settings, kube).services()
    except (TelemetryError, UsageError) as error:
        yield _unreachable("jaeger", settings, error)
    else:
        yield from _reachable("jaeger", settings)


def _reachable(section: str, settings: EndpointConfig) -> Iterator[DoctorCheck]:
    unsent = [key for key in ("token", "token_file", "ca_file") if getattr(settings, key)]
    unsent += [f"the header {name}" for name in settings.headers if name not in headers_sent(settings)]
    if settings.service and unsent:
        detail = f"{address_of(settings)} answers, but the API server's proxy makes no use of {', '.join(unsent)}"
        yield DoctorCheck(
            section, CheckStatus.WARNING, detail, f"Remove that, or give {section}.url in place of service."
        )
    else:
        yield DoctorCheck(section, CheckStatus.OK, f"{address_of(settings)} answers")


def _unreachable(section: str, settings: EndpointConfig, error: Exception) -> DoctorCheck:
    status = error.status if isinstance(error, TelemetryStatusError) else None
    commands: tuple[str, ...] = ()
    if settings.service:
        namespace = settings.service.partition("/")[0]
        fix = f"Set {section}.service to a NAME:PORT that has endpoints, with its path prefix if any, or give url."
        commands = (f"kubectl get services,endpointslices -n {namespace}",)
        if status == 403:
            fix, commands = f"Get the rights to reach {section}, as shown above, or give {section}.url.", ()
        elif status == 401:
            fix = (
                f"Put any tenant in {section}.headers. A token cannot go through the proxy: give {section}.url with it."
            )
    elif isinstance(error, UsageError):
        fix = f"Correct that file or variable, or the setting under `{section}` that names it."
    elif isinstance(error, UntrustedCertificateError):
        fix = f"Set {section}.ca_file to the CA that signed its certificate, and use a host name that it lists."
    elif status in (401, 403):
        fix = f"Put a valid token in {section}.token_file, and any tenant in {section}.headers, as X-Scope-OrgID."
    else:
        fix = f"Check that it runs, and that {section}.url has the right scheme, host, port and path prefix."
    return DoctorCheck(section, CheckStatus.FAILED, str(error), fix, commands)


def _check_clusters(
    settings: PrometheusConfig, kube: KubeReader | None, namespaces: Sequence[str]
) -> Iterator[DoctorCheck]:
    name = "prometheus labels"
    try:
        found = cluster_labels_in(settings, kube, namespaces)
    except TelemetryError as error:
        yield DoctorCheck(name, CheckStatus.UNCHECKED, f"could not tell whether it holds several clusters: {error}")
        return
    configured = [clusters for clusters in found if clusters.label in settings.labels]
    if not found and settings.labels:
        yield DoctorCheck(
            name, CheckStatus.OK, "its series carry none of them, so they tell apart only the alerts that are sent"
        )
    for clusters in configured or found[:1]:
        label, given = clusters.label, settings.labels.get(clusters.label)
        values = f"{label} is {a_few_of(clusters.values)}"
        fix = f"Set `prometheus: {{labels: {{{label}: {clusters.ours or 'VALUE'}}}}}`, with this cluster's value."
        if given is None:
            detail = f"its series come from several clusters ({values}), and Pawl would judge this one by them all"
            yield DoctorCheck(name, CheckStatus.FAILED if clusters.certain else CheckStatus.WARNING, detail, fix)
        elif given not in clusters.values:
            yield DoctorCheck(name, CheckStatus.FAILED, f"no target has {label}={given}: {values}", fix)
        elif clusters.ours not in (None, given):
            yield DoctorCheck(
                name, CheckStatus.FAILED, f"this cluster's pods have {label}={clusters.ours}, not {given}", fix
            )
        else:
            yield DoctorCheck(name, CheckStatus.OK, f"{label}={given} picks this cluster")


def _check_freshness(telemetry: Telemetry, has_slos: bool) -> DoctorCheck:
    name, fix = "prometheus data", "Check its targets page, the tenant header, and that remote write keeps up."
    try:
        ages, interval = telemetry.prometheus.query("time() - max(timestamp(up))"), telemetry.scrapes.usual_interval
    except TelemetryError as error:
        return DoctorCheck(name, CheckStatus.FAILED, str(error), fix)
    if not ages and not has_slos:
        detail = "it has no series `up`, and there is no SLO to show fresh data, so every namespace counts as unknown"
        return DoctorCheck(name, CheckStatus.FAILED, detail, f"{fix} If its metrics are pushed, add an SLO.")
    if not ages:
        return DoctorCheck(
            name, CheckStatus.WARNING, "it has no series `up`: it scrapes nothing, or its metrics are pushed", fix
        )
    detail = f"the newest sample is {max(0, ages[0].value):.0f} s old, with a scrape every {interval:g} s"
    if ages[0].value > STALE_AFTER_SCRAPES * interval + 2:
        return DoctorCheck(name, CheckStatus.FAILED, f"{detail}, so no change could be verified", fix)
    return DoctorCheck(name, CheckStatus.OK, detail)


def _check_rules(prometheus: Prometheus) -> tuple[list[Json], DoctorCheck]:
    name = "prometheus rules"
    try:
        groups = prometheus.rule_groups()
    except TelemetryError as error:
        fix = "Allow /api/v1/rules, or add the server that evaluates the alerts to prometheus.rulers."
        if isinstance(error, TelemetryStatusError) and error.status in NOT_SERVED:
            return [], DoctorCheck(name, CheckStatus.WARNING, f"alerts may go unseen: {error}", fix)
        return [], DoctorCheck(name, CheckStatus.FAILED, str(error), fix)
    rules = [rule for group in groups for rule in group["rules"]]
    if broken := [rule["name"] for rule in rules if rule.get("health") == "err"]:
        fix = "Correct them: Prometheus's rules page shows each error."
        return groups, DoctorCheck(name, CheckStatus.WARNING, f"it cannot evaluate {a_few_of(broken)}", fix)
    return groups, DoctorCheck(
        name, CheckStatus.OK, f"{sum(rule['type'] == 'alerting' for rule in rules)} alerting rules"
    )


def _check_ruler(ruler: Prometheus) -> DoctorCheck:
    name = f"ruler {ruler.address}"
    try:
        return DoctorCheck(name, CheckStatus.OK, f"it lists {len(ruler.alerts())} alerts")
    except TelemetryError as error:
        fix = "Pawl adds /api/v1/alerts to this address. Grafana's ends in /api/prometheus/grafana, and needs a token."
        return DoctorCheck(name, CheckStatus.FAILED, str(error), fix)


def _check_slo(telemetry: Telemetry, groups: list[Json], slo: Slo, config: Config) -> DoctorCheck:
    """Evaluates an SLO's query and its verify_query, in the way that a transaction would."""
    name = _name(slo)
    try:
        catalog = RuleCatalog(
            groups, telemetry.scrapes.intervals_of, config.prometheus.labels if config.prometheus else None
        )
        for key, query in (("query", slo.query), ("verify_query", slo.verify_query)):
            if query:
                signal = catalog.slo(slo.model_copy(update={"query": query, "verify_query": None}))
                [reading] = telemetry.read_at(
                    ClusterState(slo.namespace, {}), [signal], None, confirm=True
                ).readings.values()
                if reading.value is None:
                    detail = f"its {key} has no data, so {slo.namespace} counts as unknown and no repair is kept"
                    return DoctorCheck(name, CheckStatus.FAILED, detail, _why_empty(telemetry, query))
    except TelemetryError as error:
        return DoctorCheck(
            name, CheckStatus.FAILED, str(error), "Run the query in Prometheus's own page, and correct it."
        )
    if signal.lag > (config.timing.deadline - config.timing.hold) / 2:
        detail = f"it looks back {signal.lookback:g} s, which is too long to show a gain: it is watched only for harm"
        return DoctorCheck(
            name, CheckStatus.WARNING, detail, "Give it a verify_query: the same measure over a minute or two."
        )
    state = f"is {reading.value:.3g}, and its max is {slo.max:g}"
    if (reading.value or 0) > slo.max:
        fix = f"If that is usual, raise max. If not, see `pawl diagnose -n {slo.namespace}`."
        return DoctorCheck(name, CheckStatus.WARNING, state, fix)
    return DoctorCheck(name, CheckStatus.OK, state)


def _why_empty(telemetry: Telemetry, query: str) -> str:
    prometheus, expression = telemetry.prometheus, Expression(query)
    if absent := [m for m in sorted(expression.metric_names) if not prometheus.query(f'count({{__name__="{m}"}})')]:
        return f"Prometheus has no metric {a_few_of(absent)}: correct the name, or have it scraped."
    if prometheus.query(query):
        return "It gives NaN, as a ratio does without traffic: send steady requests, or remove the SLO."
    interval = telemetry.scrapes.intervals_of(expression.selectors).longest
    return f"Check its label matchers, and that each window spans four scrapes: {4 * interval:g} s."


def _name(slo: Slo) -> str:
    return f"SLO {slo.namespace}/{slo.name}"
