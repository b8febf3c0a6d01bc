"""The demo's script. It calls the same use cases as the commands it shows, and checks each result for itself."""

import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import yaml

from pawl.cli.progress import Progress
from pawl.cli.reporting import print_report
from pawl.cli.terminal import err, out, plain, print_json
from pawl.domain.errors import PawlError, UsageError
from pawl.domain.reports import Report
from pawl.domain.states import Outcome, State
from pawl.drills import lab, shop
from pawl.drills.faults import FAULTS
from pawl.ledger.ledger import open_ledger
from pawl.orchestrator.session import Approver
from pawl.service import repairing
from pawl.service.by_hand import plan_by_hand
from pawl.service.options import Options
from pawl.service.sites import cluster_of
from pawl.service.views import ReportView
from pawl.tools.resources import checked_name

APPROVER = Approver("the demo")
PURCHASES = 20
LONGEST_TOUR = 900


@dataclass(frozen=True)
class Demo:
    """The lab and the shop that a demo runs on."""

    cluster: lab.Lab
    namespace: str
    config: Path
    as_json: bool

    def perform(self, command: str, use_case: Callable[[Options], Report]) -> ReportView:
        err.print(plain(f"$ pawl {command}", "bold"))
        with Progress() as progress:
            report = ReportView.of(use_case(Options(self.config, None, progress)))
        if not self.as_json:
            print_report(report)
        return report

    def purchases_succeed(self) -> bool:
        share = shop.probe(self.cluster, self.namespace, PURCHASES)
        err.print(f"Checked without Pawl: {round(share * PURCHASES)} of {PURCHASES} real purchases succeed.")
        return share == 1


def tour(fault_name: str, namespace: str, as_json: bool) -> None:
    """`pawl demo`: Pawl repairs an injected fault, and then undoes a wrong change."""
    demo = set_up(fault_name, namespace, as_json)
    # Registered as a drill, so that Pawl learns nothing from it, and no breaker carries over to the next demo.
    with open_ledger() as ledger:
        drill = ledger.drills.register(cluster_of(Options(demo.config)), namespace, LONGEST_TOUR)
        try:
            _perform(demo, fault_name)
        finally:
            ledger.drills.end(drill, fault_name)


def break_shop(demo: Demo, fault_name: str, number: int) -> None:
    chapter(number, f"Break the shop. Pawl is not told: {FAULTS[fault_name].description}")
    FAULTS[fault_name].inject(demo.cluster, demo.namespace)
    demo.purchases_succeed()


def _perform(demo: Demo, fault_name: str) -> None:
    namespace = demo.namespace
    break_shop(demo, fault_name, 3)

    chapter(4, "Pawl finds the fault, repairs it, and measures the result")
    repair = demo.perform(f"run -n {namespace} --yes", lambda options: repairing.run(options, namespace, APPROVER))
    if not demo.purchases_succeed() or repair.outcome is not Outcome.RESOLVED:
        raise PawlError("the demo failed: the shop was not repaired")

    chapter(5, "The demo now makes a wrong change of its own. Pawl measures it, and takes it back")
    plan = plan_by_hand("k8s.scale", "deployment/cart", namespace, {"replicas": 0})
    plan = plan.model_copy(update={"summary": "the demo's own wrong change: scale deployment/cart to 0"})
    mistake = demo.perform(
        f"act k8s.scale deployment/cart -n {namespace} --set replicas=0 --yes",
        lambda options: repairing.act(options, namespace, plan, APPROVER),
    )
    if not demo.purchases_succeed() or [attempt.state for attempt in mistake.attempts] != [State.UNDONE]:
        raise PawlError("the demo failed: the wrong change was not undone")

    if demo.as_json:
        reports = {"repair": repair.model_dump(mode="json"), "wrong_change": mistake.model_dump(mode="json")}
        print_json({"provider": demo.cluster.provider, **reports})
    else:
        _print_next_steps(demo, repair.incident or "")


def set_up(fault_name: str, namespace: str, as_json: bool) -> Demo:
    if fault_name not in FAULTS:
        raise UsageError(f"--fault is one of: {', '.join(FAULTS)}")
    checked_name(namespace)
    chapter(1, "Start a Kubernetes cluster, with Prometheus and Alertmanager")
    cluster = lab.up(progress=err.print)
    err.print(f"The lab is running ({cluster.provider}).")
    chapter(2, "Deploy a small shop, under steady traffic")
    shop.deploy(cluster, namespace)
    demo = Demo(cluster, namespace, cluster.directory / f"{namespace}.yaml", as_json)
    demo.config.write_text(yaml.safe_dump(shop.pawl_config(cluster, namespace)), encoding="utf-8")
    os.environ["KUBECONFIG"] = str(cluster.kubeconfig)
    demo.purchases_succeed()
    return demo


def chapter(number: int, title: str) -> None:
    err.print(plain(f"\n[{number}/5] {title}", "bold magenta"))


def _print_next_steps(demo: Demo, incident: str) -> None:
    out.print(plain("\nThe repair was kept, and the wrong change was undone.", "bold green"))
    out.print("The lab is still running. With `pawl` on your PATH (in a clone: . .venv/bin/activate), try:")
    out.print(f'  eval "$(pawl lab env)"; export PAWL_CONFIG={shlex.quote(str(demo.config))}')
    out.print(f"  pawl show {incident}")
    out.print(f"  pawl diagnose -n {demo.namespace}")
    out.print("  pawl lab down; pawl db stop")
