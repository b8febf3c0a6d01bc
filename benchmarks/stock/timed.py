"""How soon a check lets Pawl decide, when the application is scraped only every 60 s.

The clock starts when the API server receives the change, which is no later than its landing. It stops when the
ledger records the commit, or when the API server receives the undo. The report comes later, after the SLO's scrapes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from benchmarks.stock import repairs
from benchmarks.stock.trial import Setting
from pawl.domain.objects import Json
from pawl.drills import bystanders, shop
from pawl.drills.faults import FAULTS

STEADY_FAULT = "target-port"
HARMFUL = (
    ["k8s.service_port_set", "service/cart", "--set", "target_port=9090"],
    ["k8s.scale", "deployment/payment", "--set", "replicas=0"],
)


def _checks(namespace: str) -> list[Json]:
    return [{"name": "purchase", "namespace": namespace, "service": "frontend", "port": 80, "path": "/test-purchase"}]


@contextmanager
def _shop(setting: Setting, number: int) -> Iterator[str]:
    with setting.namespace() as namespace:
        shop.install(setting.lab, namespace, scraped_every_minute=True)
        with bystanders.running(setting.lab, namespace, setting.with_full_traffic, setting.seed + number):
            setting.wait(lambda: shop.error_ratio(setting.lab, namespace) is not None, "Prometheus to show traffic")
            yield namespace


def measure_repair(setting: Setting, number: int) -> None:
    with _shop(setting, number) as namespace:
        FAULTS[STEADY_FAULT].inject(setting.lab, namespace)
        with bystanders.node_unstarved(setting.lab):
            answer = setting.pawl(namespace, ["run"], checks=_checks(namespace))
        row = repairs.judge(setting, namespace, FAULTS[STEADY_FAULT], answer)
        writes = setting.writes(namespace, "pawl", answer.started)
        verified = row["kept"] and row["outcome"] == "resolved" and not row["false_resolved"]
        moments = {"seconds": answer.committed, "seconds_to_report": answer.ended}
        times = {name: round(at - writes[0], 1) if verified and at else None for name, at in moments.items()}
        setting.record("timed-repair", number, {**times, "fault": STEADY_FAULT, **row})


def measure_harm(setting: Setting, numbers: Sequence[int]) -> None:
    with _shop(setting, numbers[0]) as namespace:
        for number in numbers:
            setting.wait(lambda: setting.served_share(namespace) == 1, "the shop to serve")
            arguments = HARMFUL[number % len(HARMFUL)]
            with bystanders.node_unstarved(setting.lab):
                answer = setting.pawl(namespace, ["act", *arguments], checks=_checks(namespace))
            writes, undos = (setting.writes(namespace, agent, answer.started) for agent in ("pawl", "pawl-undo"))
            row = {
                "seconds": round(undos[0] - writes[0], 1) if writes and undos else None,
                "change": " ".join(arguments),
                "applied": bool(writes),
                "kept": any(attempt["state"] == "committed" for attempt in answer.report["attempts"]),
            }
            setting.record("timed-harm", number, row | answer.as_row())
