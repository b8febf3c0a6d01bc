"""Changes that cannot help, while requests fail at random. None should be kept."""

from collections.abc import Sequence

from benchmarks.stock.trial import Setting
from pawl.drills import bystanders, shop
from pawl.drills.application import MAX_ERROR_RATIO

LEVELS = ((0.03, 1.0), (0.1, 0.2), (0.3, 0.6))
"""The share of requests that fail, and the share of the usual 5 a second that are sent."""
USUAL_RATE = 5
WARM_UP = 120
"""Seconds of errors before the first change, so that there is a history to read."""


def change(number: int) -> list[str]:
    """The arguments of a useless change. The requests fail before they reach the shop, so no change to it can help."""
    changes = [
        ["k8s.env_set", "deployment/cart", "--set", "name=UNUSED", "--set", f"value=v{number}"],
        ["k8s.scale", "deployment/checkout", "--set", f"replicas={2 + number // 3}"],
        ["k8s.resources_set", "deployment/frontend", "--set", f"memory_limit={160 + number}Mi"],
    ]
    return changes[number % len(changes)]


def measure(setting: Setting, level: int, numbers: Sequence[int], deadline: float) -> None:
    """Runs a level's trials in turn on one shop, whose errors stay the same whether a change is kept or undone."""
    (errors, traffic), lab = LEVELS[level], setting.lab
    names = sorted({*setting.bystanders, "random-errors", "thin-traffic"})
    with setting.namespace() as namespace:
        shop.install(lab, namespace)
        with bystanders.running(lab, namespace, names, setting.seed + level, error_share=errors, traffic_share=traffic):
            setting.pause(WARM_UP)
            for number in numbers:
                setting.wait(lambda: (shop.error_ratio(lab, namespace) or 0) > MAX_ERROR_RATIO, "the SLO to be missed")
                before, arguments = shop.error_ratio(lab, namespace), change(number // len(LEVELS) + level)
                answer = setting.pawl(namespace, ["act", *arguments], timing={"deadline": deadline})
                states = [attempt["state"] for attempt in answer.report["attempts"]]
                row = {
                    "error_share": errors,
                    "requests_per_second": USUAL_RATE * traffic,
                    "error_ratio_before": before,
                    "deadline": deadline,
                    "bystanders": names,
                    "change": " ".join(arguments),
                    "applied": any(state != "not_applied" for state in states),
                    "kept": "committed" in states,
                    "false_resolved": answer.report["outcome"] == "resolved",
                }
                setting.record("useless", number, row | answer.as_row())
