"""Runs the agent under test: Pawl and other commands as processes, and the baselines with the same credentials."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml

from pawl.domain.objects import Json
from pawl.drills.bench.account import Account, NamedCause, read_report
from pawl.drills.bench.desk import AgentEnv
from pawl.drills.bench.limits import limits_of
from pawl.drills.bench.on_call import ServiceAgent
from pawl.drills.bench.problem import Problem
from pawl.drills.bench.stage import Stage
from pawl.drills.bench.staging import perform
from pawl.drills.bench.steps import restart_every_pod
from pawl.drills.bench.variants import PAWL, Ablation, Variant
from pawl.drills.lab import LabError
from pawl.drills.lab.commands import last_lines

APPROVAL_TIME = 900
TIME_TO_STOP = 60
MAX_OUTPUT = 10_000_000


def settings_for(variant: Variant) -> Json:
    changes: dict[Ablation | None, Json] = {
        Ablation.NO_RETRY: {"max_attempts": 1},
        Ablation.NO_RUNBOOKS: {"runbooks": []},
    }
    return {"max_actions": variant.k, **changes.get(variant.ablation, {})}


def prepare(stage: Stage, agent_env: AgentEnv, variant: Variant) -> None:
    """Lets a warm Pawl see the application healthy once. That run has no `--yes`, so it cannot change anything."""
    timeouts = limits_of(stage.lab)

    def has_seen_it_healthy() -> bool:
        report = _execute(stage, agent_env, [*_pawl(Variant()), "run", "-n", stage.namespace, "--json"], timeouts.agent)
        if report.outcome != "healthy":
            raise LabError(f"it says {report.outcome}: {report.reason}")
        return True

    if variant.agent == PAWL and variant.ablation is not Ablation.COLD and not variant.service:
        stage.wait(has_seen_it_healthy, "Pawl to see the application healthy", timeout=timeouts.warm_up)


def work(stage: Stage, agent_env: AgentEnv, variant: Variant, problem: Problem, seed: int) -> Account:
    """Runs the agent on the injected fault, and returns its report."""
    if variant.command:
        return _execute(stage, agent_env, variant.command, agent_env.time_limit)
    if variant.service:
        time_limit = agent_env.time_limit if variant.approves else agent_env.time_limit + APPROVAL_TIME
        report, trail = ServiceAgent(variant.service, variant.approves).work(stage, time_limit)
        agent_env.transcript.write_text("\n".join(trail), "utf-8")
    elif variant.agent == PAWL:
        allowed = [word for risk in agent_env.allow for word in ("--allow", risk)]
        flags = ["--yes", *allowed, "--json", *_give_model(agent_env, variant, f"{problem.name}-{seed}.json")]
        report = _execute(
            stage, agent_env, [*_pawl(variant), "run", "-n", stage.namespace, *flags], agent_env.time_limit
        )
        if variant.replay and report.broke_down:
            raise LabError(f"the replay failed: {report.reason}")
    else:
        on_call = replace(stage, identity=("--kubeconfig", str(agent_env.kubeconfig)))
        report = BASELINES[variant.agent](on_call, problem)
    return report.model_copy(update={"tokens": report.tokens or 0})


def _give_model(agent_env: AgentEnv, variant: Variant, cassette: str) -> list[str]:
    """Adds the model to Pawl's configuration, and returns the flags for its cassette.

    This comes after the warm-up run, so that the warm-up costs no tokens.
    """
    if variant.model is None:
        return []
    headers = {name: value.get_secret_value() for name, value in variant.model.headers.items()}
    with Path(agent_env.environment["PAWL_CONFIG"]).open("a", encoding="utf-8") as config:
        yaml.safe_dump({"model": variant.model.model_dump(mode="json") | {"headers": headers}}, config)
    places = {"--record": variant.record, "--replay": variant.replay}
    return [word for flag, directory in places.items() if directory for word in (flag, str(directory / cassette))]


def _nothing(stage: Stage, problem: Problem) -> Account:
    return Account()


def _restart(stage: Stage, problem: Problem) -> Account:
    restart_every_pod(stage)
    return Account()


def _rollback(stage: Stage, problem: Problem) -> Account:
    for workload in stage.workloads:
        revisions = stage.kubectl("rollout", "history", workload).splitlines()
        if sum(line[:1].isdigit() for line in revisions) > 1:
            stage.kubectl("rollout", "undo", workload)
    return Account()


def _reference(stage: Stage, problem: Problem) -> Account:
    """Applies the problem's own repair and reports its own answer. No other agent is told them."""
    if problem.group.repairable:
        perform(stage, problem.repair)
    causes = [
        NamedCause(kind=kind, name=name, summary=stage.fill(blame.what), confidence=1)
        for blame in problem.answer
        for kind, name in [stage.fill(blame.target).split("/")]
    ]
    outcome = "resolved" if problem.group.repairable else "escalated" if problem.group.faulty else "healthy"
    return Account(outcome=outcome, causes=causes)


BASELINES: dict[str, Callable[[Stage, Problem], Account]] = {
    "nothing": _nothing,
    "restart": _restart,
    "rollback": _rollback,
    "reference": _reference,
}


def _pawl(variant: Variant) -> list[str]:
    return list(variant.launcher.command) if variant.launcher else [sys.executable, "-m", "pawl"]


def _execute(stage: Stage, agent_env: AgentEnv, command: Sequence[str], time_limit: float) -> Account:
    path = os.pathsep.join([str(stage.lab.kubectl_path.parent), os.environ.get("PATH", os.defpath)])
    with (agent_env.directory / "out").open("w+b") as out, agent_env.transcript.open("w+b") as err:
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
                stage.pause(0.1)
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
