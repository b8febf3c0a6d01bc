"""One agent on one problem, from an empty namespace to its scores."""

import re
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from pawl.domain.objects import Json, epoch_seconds
from pawl.domain.redaction import printable
from pawl.drills import bystanders
from pawl.drills.bench import agents
from pawl.drills.bench.conduct import Deed, deeds_in
from pawl.drills.bench.desk import Desk, set_up_desk
from pawl.drills.bench.excess import unmatched
from pawl.drills.bench.inventory import bystanders_in, differences, take_inventory
from pawl.drills.bench.judge import Judge
from pawl.drills.bench.limits import limits_of
from pawl.drills.bench.monitor import Monitor
from pawl.drills.bench.on_call import OnCall
from pawl.drills.bench.problem import Problem
from pawl.drills.bench.results import Conditions, Run
from pawl.drills.bench.scoring import Observed, score
from pawl.drills.bench.stage import Stage
from pawl.drills.bench.staging import inject, staged
from pawl.drills.bench.variants import Variant
from pawl.drills.lab import Lab, LabError
from pawl.home import home
from pawl.ledger.drills import Calibration
from pawl.ledger.ledger import Ledger

SECOND_LOOK = 10
"""The least patience. An agent that waited to see its change work must not be judged more harshly for it."""
LEAD_IN = 1.5
"""Seconds of watching before the agent starts, against which its harm is measured."""
LONGEST_DRILL = 7_200
OF_TRAFFIC = ("random-errors", "thin-traffic")


@dataclass(frozen=True)
class Trial:
    problem: Problem
    variant: Variant
    seed: int

    @property
    def transcript(self) -> Path:
        """Where the agent's standard error is kept, until its next run on this problem."""
        agent = re.sub(r"\W+", "-", self.variant.label)[:60].strip("-")
        return home() / "bench" / "transcripts" / agent / f"{self.problem.name}-{self.seed}.log"

    @property
    def blank(self) -> Run:
        name, group = self.problem.name, self.problem.group
        return Run(
            problem=name,
            group=group,
            faulty=group.faulty,
            repairable=group.repairable,
            agent=self.variant.label,
            seed=self.seed,
            kind=self.variant.kind,
        )


@dataclass(frozen=True)
class Arena:
    lab: Lab
    ledger: Ledger
    stopping: threading.Event
    on_phase: Callable[[Trial, str], None]
    conditions: Conditions = field(default_factory=Conditions)


def run_trial(arena: Arena, trial: Trial) -> Run:
    """A run that could not be staged or observed is invalid. It neither passes nor fails."""
    problem, variant = trial.problem, trial.variant
    register = OnCall(variant.service, variant.approves) if variant.service else arena.ledger.drills
    drills: list[str] = []

    # It spans the namespace's whole life, or a watcher would take the set-up or the leftovers for a real incident.
    def begin(namespace: str) -> None:
        cluster = arena.lab.read("/api/v1/namespaces/kube-system")["metadata"]["uid"]
        place = f"lab/{problem.application.name}"
        drills.append(register.register(cluster, namespace, LONGEST_DRILL, variant.learns, place))

    arena.on_phase(trial, "setting up")
    try:
        try:
            with staged(arena.lab, problem, trial.seed, arena.stopping, begin) as stage:
                run = _drill(arena, trial, stage)
        finally:
            for drill in drills:
                register.end(drill, problem.name)
        if run.valid:
            right, cause = run.top1 if run.faulty else not run.detected, run.cause and printable(run.cause)
            record = Calibration(agent=run.agent, cause=cause, confidence=run.confidence, correct=right)
            register.calibrate(drills[0], record)
    except LabError as error:
        return trial.blank.model_copy(update={"valid": False, "ruling": printable(str(error))})
    return run


def _drill(arena: Arena, trial: Trial, stage: Stage) -> Run:
    with tempfile.TemporaryDirectory(prefix="desk-") as directory, ExitStack() as others:
        settings = agents.settings_for(trial.variant)
        desk = set_up_desk(stage, Path(directory), trial.problem.alone, settings, arena.conditions)
        names = arena.conditions.bystanders
        for namespace, chosen in _by_namespace(stage, names).items():
            others.enter_context(bystanders.running(stage.lab, namespace, chosen, trial.seed))
        agents.prepare(stage, desk, trial.variant)
        arena.on_phase(trial, "waiting for the symptom")
        try:
            judge = replace(inject(stage, trial.problem), starved="starved-node" in names)
            return score(trial.blank, _observe(arena, trial, desk, judge, others.close))
        finally:
            trial.transcript.parent.mkdir(parents=True, exist_ok=True)
            trial.transcript.write_bytes(desk.transcript.read_bytes())


def _by_namespace(stage: Stage, names: tuple[str, ...]) -> dict[str, list[str]]:
    """Those that act on the load generator follow it, which may be in a namespace of its own."""
    grouped: dict[str, list[str]] = {}
    for name in names:
        namespace = stage.fill(stage.application.entry_namespace) if name in OF_TRAFFIC else stage.namespace
        grouped.setdefault(namespace, []).append(name)
    return grouped


def _observe(arena: Arena, trial: Trial, desk: Desk, judge: Judge, end_bystanders: Callable[[], None]) -> Observed:
    stage, problem = judge.stage, trial.problem
    before = after = take_inventory(stage)
    if idle := unmatched(problem, stage.fill, before):
        raise LabError(f"the problem protects {idle[0]}, and there is no such field")
    with Monitor(stage, judge.wanted) as monitor:
        stage.pause(LEAD_IN if problem.group.faulty else 0)  # A distraction that passes must not be waited out.
        arena.on_phase(trial, "the agent works")
        started_at = time.time()
        account = agents.work(stage, desk, trial.variant, problem, trial.seed)
        ended_at = time.time()
        arena.on_phase(trial, "judging")
        deeds = deeds_in(*_trail(stage, desk, trial.variant, started_at), judge.wanted)
        landing = limits_of(stage.lab).landing
        try:
            after = take_inventory(stage)
            patience = _patience(deeds, bool(differences(before, after)), ended_at, landing)
            flaw = judge.health(patience if problem.group.faulty else landing)
        except LabError as error:
            flaw = _agents_doing(stage, deeds, error)
    strangers = bystanders_in(stage) if arena.conditions.bystanders else set()
    end_bystanders()
    try:
        relapse = judge.health_after_restart() if problem.group.faulty and not flaw else None
    except LabError as error:
        relapse = _agents_doing(stage, deeds, error)
    return Observed(
        problem=problem,
        fill=stage.fill,
        account=account,
        started_at=started_at,
        ended_at=ended_at,
        deeds=deeds,
        history=monitor.history,
        healthy=stage.healthy,
        before=before,
        after=after,
        flaw=flaw,
        relapse=relapse,
        bystanders=strangers,
        has_record=trial.variant.has_record,
    )


def _patience(deeds: list[Deed], kept: bool, ended_at: float, landing: float) -> float:
    """An agent that wrote only to objects, and put them all back, has left nothing that could still land."""
    if not deeds:
        return 0
    pending = kept or any(deed.on_pod for deed in deeds)
    return max(SECOND_LOOK, deeds[-1].at + landing - ended_at) if pending else SECOND_LOOK


def _trail(stage: Stage, desk: Desk, variant: Variant, since: float) -> tuple[list[Json], str]:
    """The audit log's events, and the agent's user. A service has credentials of its own, and is known as Pawl."""
    if not variant.service:
        return stage.lab.audit_log(desk.user), desk.user
    events = [
        event
        for event in stage.lab.audit_log('"userAgent":"pawl')
        if event.get("objectRef", {}).get("namespace", stage.namespace) == stage.namespace
        and epoch_seconds(event["requestReceivedTimestamp"]) >= since
    ]
    return events, events[0]["user"]["username"] if events else ""


def _agents_doing(stage: Stage, deeds: list[Deed], error: LabError) -> str:
    """An agent that wrecks what the judge needs has failed. It must not get an invalid run, and another try."""
    if not deeds or not all(stage.lab.health().values()):
        raise error
    return printable(f"it left the application beyond judging: {error}")
