"""The service's own Prometheus metrics. Gauges are read from the ledger at each scrape."""

from collections import Counter as Tally
from collections.abc import Iterator, Mapping

from prometheus_client import REGISTRY, Counter, Histogram, generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pawl.domain.errors import LedgerError
from pawl.ledger.holds import EVERYWHERE
from pawl.service import queries
from pawl.service.controller.manager import Manager

ALERTS = Counter("pawl_alerts_received", "Alerts that were delivered.", ["delivery"])
REQUESTS = Histogram("pawl_http_request_seconds", "Time to answer.", ["method", "route", "status"])


def exposition(manager: Manager) -> bytes:
    return generate_latest(REGISTRY) + generate_latest(_Gauges(manager))


class _Gauges(Collector):
    def __init__(self, manager: Manager) -> None:
        self._manager = manager

    def collect(self) -> Iterator[Metric]:
        works = {loop.name: float(not loop.trouble) for loop in self._manager.loops}
        yield _by("pawl_chore_up", "Whether each of the service's loops works.", "chore", works)
        try:
            stored = list(self._from_the_ledger())
        except LedgerError:
            stored = []
        yield GaugeMetricFamily("pawl_ledger_up", "Whether PostgreSQL answers.", float(bool(stored)))
        yield from stored

    def _from_the_ledger(self) -> Iterator[Metric]:
        ledger, cluster = self._manager.controller.request_ledger, self._manager.controller.cluster
        status, here = queries.status(ledger), (cluster, EVERYWHERE)
        for name, meaning, value in [
            ("alerts_backlog", "Alerts that are stored and not read yet.", ledger.alerts.backlog(cluster)),
            ("jobs_queued", "Jobs that wait or are being done.", ledger.jobs.count(cluster)),
            ("proposals_pending", "Proposals that wait for an answer.", len(status.proposals)),
            ("proposals_expired_unseen", "In the last 7 days, without drills.", status.expired_unseen),
            ("calls_unacknowledged", "Calls for a person that nobody has answered.", len(status.calls)),
            ("breakers_open", "Targets that Pawl leaves alone.", len(status.breakers)),
            ("snoozes", "Places that a person has taken over.", sum(each.cluster in here for each in status.snoozes)),
            (
                "halts",
                "Orders to stop writing, a storm's among them.",
                sum(each.cluster in here for each in status.halts),
            ),
        ]:
            yield GaugeMetricFamily(f"pawl_{name}", meaning, value)
        live = Tally(str(incident.outcome) for incident in ledger.incidents.live(cluster) if not incident.drill)
        yield _by("pawl_incidents_open", "Real incidents that are not over.", "outcome", live)
        ended = ledger.transactions.ended_lately(cluster)
        yield _by("pawl_transactions_last_day", "Real transactions that ended in the last day.", "state", ended)
        waiting = {each.name: ledger.outbox.undelivered(each.name) for each in self._manager.notifiers}
        counts, ages = ({name: pair[part] for name, pair in waiting.items()} for part in (0, 1))
        yield _by("pawl_notices_undelivered", "Notices that have not arrived yet.", "destination", counts)
        yield _by("pawl_notice_oldest_seconds", "The age of the oldest of them.", "destination", ages)


def _by(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
