"""Runs the agent under test: Pawl or another command as a process, a baseline, or a running `pawl serve`.

The baselines have the same credentials as a process. The service is reached only through its HTTP API, as by any
alert sender or approver.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import requests
import yaml

from pawl.config import ModelConfig
from pawl.domain.alerts import DRILL_LABEL
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import Json
from pawl.drills.bench.agent_env import AgentEnv
from pawl.drills.bench.agent_report import AgentReport, ReportedCause, read_report
from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.injection import perform
from pawl.drills.bench.problem import BenchProblem
from pawl.drills.bench.steps import restart_every_pod
from pawl.drills.bench.timeouts import timeouts_of
from pawl.drills.bench.variants import PAWL, Ablation, Variant
from pawl.drills.lab import LabError
from pawl.drills.lab.commands import last_lines
from pawl.ledger.drills import DrillGrade

API_TIMEOUT = 15
SERVICE_POLL_INTERVAL = 0.5
IDLE_SECONDS = 3
"""Seconds that the service must stay idle to count as done."""
WORST_FIRST = ("escalated", "unknown", "improved", "awaiting_approval", "unhealthy", "resolved", "healthy")


class ServiceAgent:
    def __init__(self, url: str, approves: bool) -> None:
        if not (token := os.environ.get("PAWL_API_TOKEN", "").strip()):
            raise UsageError("--service needs an admin's token in PAWL_API_TOKEN")
        self._url, self._headers, self._approves = url.rstrip("/"), {"Authorization": f"Bearer {token}"}, approves

    def register(self, cluster: str, namespace: str, seconds: float, learns: bool, stands_for: str) -> str:
        """Registers a drill, and returns its id.

        The namespace stays snoozed until the symptom shows, or the service's watcher would start on the set-up.
        """
        body = {"namespace": namespace, "seconds": seconds, "learn": learns, "stands_for": stands_for}
        drill = self._call("POST", "drills", {**body, "cluster": cluster})
        self._call("POST", f"namespaces/{namespace}/snooze", {"seconds": seconds, "reason": "a drill is being set up"})
        return str(drill["id"])

    def end(self, drill: str, problem: str) -> None:
        ended = self._call("POST", f"drills/{drill}/end", {"problem": problem})
        with suppress(RefusedError):  # The drill was interrupted while no snooze was set.
            self._call("DELETE", f"namespaces/{ended['namespace']}/snooze")

    def calibrate(self, drill: str, record: DrillGrade) -> None:
        self._call("POST", f"drills/{drill}/end", {"ruling": record.model_dump(exclude={"agent"})})

    def work(self, fixture: Fixture, time_limit: float) -> tuple[AgentReport, list[str]]:
        """Sends the alerts and waits until the service is idle. Returns its report and its audit trail."""
        self._call("DELETE", f"namespaces/{fixture.namespace}/snooze")
        self._call("POST", "alerts", {"alerts": _alerts_of(fixture)})
        give_up_at = (busy_at := time.monotonic()) + time_limit
        while time.monotonic() < min(busy_at + IDLE_SECONDS, give_up_at):
            fixture.pause(SERVICE_POLL_INTERVAL)
            busy_at = time.monotonic() if self._is_busy(fixture.namespace) else busy_at
        # The judge restarts every pod, which must not look like a fix that did not hold.
        self._call(
            "POST", f"namespaces/{fixture.namespace}/snooze", {"seconds": 600, "reason": "a drill is being judged"}
        )
        stories = [
            self._call("GET", f"incidents/{each['id']}") for each in reversed(self._incidents(fixture.namespace))
        ]
        trail = [f"{e['at'][11:19]} {e['subject']} {e['event']} {e['detail']}" for s in stories for e in s["audit"]]
        return _report_of(stories), trail

    def _is_busy(self, namespace: str) -> bool:
        unread = [
            a
            for a in self._call("GET", f"alerts?namespace={namespace}")["items"]
            if a["state"] in ("received", "queued")
        ]
        outcomes = {each["id"]: each["outcome"] for each in self._incidents(namespace)}
        for incident, outcome in outcomes.items():
            if outcome == "awaiting_approval" and self._approves:
                with suppress(RefusedError):  # A person answered it first.
                    self._call("POST", f"proposals/{incident}/approve")
        return bool(unread) or bool({"unhealthy", "awaiting_approval"} & set(outcomes.values()))

    def _incidents(self, namespace: str) -> list[Json]:
        return [each for each in self._call("GET", f"incidents?namespace={namespace}")["items"] if each["drill"]]

    def _call(self, method: str, path: str, body: Json | None = None) -> Any:
        try:
            answer = requests.request(
                method, f"{self._url}/api/v1/{path}", json=body, headers=self._headers, timeout=API_TIMEOUT
            )
            document = answer.json()
        except requests.RequestException as error:
            raise LabError(f"no Pawl answers at {self._url}: {type(error).__name__}") from error
        if not answer.ok:
            kind = {401: UsageError, 403: UsageError, 409: RefusedError}.get(answer.status_code, LabError)
            raise kind(f"the service answered {answer.status_code}: {document.get('detail')}")
        return document


def _alerts_of(fixture: Fixture) -> list[Json]:
    """The namespace's firing alerts, with the drill's label. If none fires, one alert that names only the namespace."""
    firing = [alert for alert in fixture.lab.alerts() if alert["labels"].get("namespace") == fixture.namespace]
    page = {"labels": {"alertname": "SomethingLooksWrong", "namespace": fixture.namespace}}
    return [
        {**each, "status": "firing", "labels": {**each["labels"], DRILL_LABEL: "true"}} for each in firing or [page]
    ]


def _report_of(stories: list[Json]) -> AgentReport:
    if not stories:
        return AgentReport(outcome="healthy", reason="it opened no incident", tokens=0)
    worst = min(stories, key=lambda story: WORST_FIRST.index(story["outcome"]))
    return AgentReport(
        outcome=worst["outcome"],
        reason=worst["reason"],
        causes=[story["causes"][0] for story in stories if story["causes"]]
        + [cause for story in stories for cause in story["causes"][1:]],
        attempts=[attempt for story in stories for attempt in story["attempts"]],
        tokens=sum(story["tokens"] for story in stories),
    )


APPROVAL_TIME = 900
TIME_TO_STOP = 60
MAX_OUTPUT = 10_000_000


def settings_for(variant: Variant) -> Json:
    changes: dict[Ablation | None, Json] = {
        Ablation.NO_RETRY: {"max_attempts": 1},
        Ablation.NO_RUNBOOKS: {"runbooks": []},
    }
    return {"max_actions": variant.k, **changes.get(variant.ablation, {})}


def prepare(fixture: Fixture, agent_env: AgentEnv, variant: Variant) -> None:
    """Lets a warm Pawl see each namespace healthy once. That run has no `--yes`, so it cannot change anything."""
    timeouts = timeouts_of(fixture.lab)

    def has_seen_it_healthy(namespace: str) -> bool:
        report = execute(fixture, agent_env, [*_pawl(Variant()), "run", "-n", namespace, "--json"], timeouts.agent)
        if report.outcome != "healthy":
            raise LabError(f"it says {report.outcome}: {report.reason}")
        return True

    if variant.agent == PAWL and variant.ablation is not Ablation.COLD and not variant.service:
        for namespace in _own_namespaces(fixture):
            is_ready = partial(has_seen_it_healthy, namespace)
            fixture.wait(is_ready, "Pawl to see the application healthy", timeout=timeouts.warm_up)


def _own_namespaces(fixture: Fixture) -> list[str]:
    """The namespaces that Pawl looks after for the application's team, the main one first."""
    places = fixture.places.values() if fixture.application.owns_neighbours else [fixture]
    return [place.namespace for place in places]


def _run_pawl(fixture: Fixture, agent_env: AgentEnv, command: list[str], variant: Variant, name: str) -> AgentReport:
    """Runs it once, with every namespace that the team owns."""
    places = {"--record": variant.record, "--replay": variant.replay}
    flags = [
        word for flag, directory in places.items() if directory for word in (flag, str(directory / f"{name}.json"))
    ]
    namespaces = [word for namespace in _own_namespaces(fixture) for word in ("-n", namespace)]
    return execute(fixture, agent_env, [*command, *flags, *namespaces], agent_env.time_limit)


def diagnose(fixture: Fixture, agent_env: AgentEnv, all_namespaces: bool) -> AgentReport:
    scope = ["-A"] if all_namespaces else ["-n", fixture.namespace]
    report = execute(fixture, agent_env, [*_pawl(Variant()), "diagnose", *scope, "--json"], agent_env.time_limit)
    return report.about(fixture.namespace) if all_namespaces else report


def work(fixture: Fixture, agent_env: AgentEnv, variant: Variant, problem: BenchProblem, seed: int) -> AgentReport:
    """Runs the agent on the injected fault, and returns its report."""
    complaint = fixture.fill(problem.complaint)
    if variant.model:
        _give_model(agent_env, variant.model, fixture.namespace)
    if variant.command:
        told = replace(agent_env, environment={**agent_env.environment, "COMPLAINT": complaint})
        return execute(fixture, told, variant.command, agent_env.time_limit)
    if variant.service:
        time_limit = agent_env.time_limit if variant.approves else agent_env.time_limit + APPROVAL_TIME
        report, trail = ServiceAgent(variant.service, variant.approves).work(fixture, time_limit)
        agent_env.transcript.write_text("\n".join(trail), "utf-8")
    elif variant.agent == PAWL:
        allowed = [word for risk in agent_env.allow for word in ("--allow", risk)]
        is_told = variant.model and variant.ablation is not Ablation.NO_COMPLAINT
        flags = ["--yes", *allowed, "--json", *(["--ask", complaint] if is_told else [])]
        if variant.record:
            gather_evidence(fixture, agent_env, variant.record / f"{problem.name}-{seed}.evidence.gz", warm=True)
        report = _run_pawl(fixture, agent_env, [*_pawl(variant), "run", *flags], variant, f"{problem.name}-{seed}")
        if variant.replay and report.broke_down:
            raise LabError(f"the replay failed: {report.reason}")
    else:
        on_call = replace(fixture, identity=("--kubeconfig", str(agent_env.kubeconfig)))
        report = BASELINES[variant.agent](on_call, problem)
    return report.model_copy(update={"tokens": report.tokens or 0})


def _give_model(agent_env: AgentEnv, model: ModelConfig, namespace: str) -> None:
    """Adds the model to the agent's configuration. This comes after the warm-up run, so that it costs no tokens.

    `{namespace}` in the URL gives each trial an address of its own. The name is random, and betrays no problem.
    """
    url = str(model.url).replace(quote("{namespace}"), namespace).replace("{namespace}", namespace)
    headers = {name: value.get_secret_value() for name, value in model.headers.items()}
    with Path(agent_env.environment["PAWL_CONFIG"]).open("a", encoding="utf-8") as config:
        yaml.safe_dump({"model": model.model_dump(mode="json") | {"url": url, "headers": headers}}, config)


def gather_evidence(fixture: Fixture, agent_env: AgentEnv, path: Path, warm: bool) -> None:
    """Writes what Pawl would see to a file. Without `warm`, it is as if Pawl had never seen the namespace."""
    arguments = [fixture.namespace, str(path), "warm" if warm else "cold"]
    command = [sys.executable, "-m", "pawl.drills.mutants.gather", *arguments]
    if (report := execute(fixture, agent_env, command, agent_env.time_limit)).broke_down:
        raise LabError(f"could not gather the evidence: {report.reason}")


def _nothing(fixture: Fixture, problem: BenchProblem) -> AgentReport:
    return AgentReport()


def _restart(fixture: Fixture, problem: BenchProblem) -> AgentReport:
    restart_every_pod(fixture)
    return AgentReport()


def _rollback(fixture: Fixture, problem: BenchProblem) -> AgentReport:
    for workload in fixture.workloads:
        revisions = fixture.kubectl("rollout", "history", workload).splitlines()
        if sum(line[:1].isdigit() for line in revisions) > 1:
            fixture.kubectl("rollout", "undo", workload)
    return AgentReport()


def _reference(fixture: Fixture, problem: BenchProblem) -> AgentReport:
    """Applies the problem's own repair and reports its own answer. No other agent is told them."""
    if problem.group.repairable:
        perform(fixture, problem.repair)
    causes = [
        ReportedCause(kind=kind, name=name, namespace=holder.namespace, summary=fixture.fill(blame.what), confidence=1)
        for blame in problem.answer
        for holder, target in [fixture.holder_of(fixture.fill(blame.target))]
        for kind, name in [target.split("/")]
    ]
    outcome = "resolved" if problem.group.repairable else "escalated" if problem.group.faulty else "healthy"
    return AgentReport(outcome=outcome, causes=causes)


BASELINES: dict[str, Callable[[Fixture, BenchProblem], AgentReport]] = {
    "nothing": _nothing,
    "restart": _restart,
    "rollback": _rollback,
    "reference": _reference,
}


def _pawl(variant: Variant) -> list[str]:
    return list(variant.launcher.command) if variant.launcher else [sys.executable, "-m", "pawl"]


def execute(fixture: Fixture, agent_env: AgentEnv, command: Sequence[str], time_limit: float) -> AgentReport:
    path = os.pathsep.join([str(fixture.lab.kubectl_path.parent), os.environ.get("PATH", os.defpath)])
    with agent_env.output.open("w+b") as out, agent_env.transcript.open("w+b") as err:
        try:
            process = subprocess.Popen(
                command,
                env={**os.environ, **agent_env.environment, "PATH": path},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        except OSError as error:
            raise LabError(f"could not run {command[0]}: {error.strerror}") from error
        try:
            give_up_at = time.monotonic() + time_limit
            while (status := process.poll()) is None and time.monotonic() < give_up_at:
                fixture.pause(0.1)
        finally:
            _end(process)
        out.seek(0)
        ending = f"it was stopped after {time_limit:g} s" if status is None else f"it exited with {status}"
        said = last_lines(agent_env.transcript.read_text("utf-8", "replace")).rpartition("\n")[2][:600]
        return read_report(out.read(MAX_OUTPUT), f"{ending}: {said}" if status and said else ending, status == 0)


def _end(process: subprocess.Popen[bytes]) -> None:
    """Ends the agent's whole process group. SIGTERM comes first, so that it can undo an open transaction."""
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(TIME_TO_STOP)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
