"""Lets an agent work: Pawl and outside commands as processes, and the baselines under the same credentials."""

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
from pawl.drills.bench.account import Account, NamedCause, read_account
from pawl.drills.bench.desk import Desk
from pawl.drills.bench.limits import limits_of
from pawl.drills.bench.on_call import OnCall
from pawl.drills.bench.problem import Problem
from pawl.drills.bench.stage import Stage
from pawl.drills.bench.staging import perform
from pawl.drills.bench.steps import restart_every_pod
from pawl.drills.bench.variants import PAWL, Ablation, Variant
from pawl.drills.lab import LabError
from pawl.drills.lab.commands import last_lines

TIME_FOR_PEOPLE = 900
TIME_TO_STOP = 60
MAX_OUTPUT = 10_000_000


def settings_for(variant: Variant) -> Json:
    changes: dict[Ablation | None, Json] = {
        Ablation.NO_RETRY: {"max_attempts": 1},
        Ablation.NO_RUNBOOKS: {"runbooks": []},
    }
    return {"max_actions": variant.k, **changes.get(variant.ablation, {})}


def prepare(stage: Stage, desk: Desk, variant: Variant) -> None:
    """A warm Pawl has seen the application healthy once. Without `--yes`, that look cannot change it."""
    limits = limits_of(stage.lab)

    def has_seen_it_healthy() -> bool:
        account = _execute(stage, desk, [*_pawl(Variant()), "run", "-n", stage.namespace, "--json"], limits.agent)
        if account.outcome != "healthy":
            raise LabError(f"it says {account.outcome}: {account.reason}")
        return True

    if variant.agent == PAWL and variant.ablation is not Ablation.COLD and not variant.service:
        stage.wait(has_seen_it_healthy, "Pawl to see the application healthy", timeout=limits.healthy_look)


def work(stage: Stage, desk: Desk, variant: Variant, problem: Problem, seed: int) -> Account:
    if variant.command:
        return _execute(stage, desk, variant.command, desk.time_limit)
    if variant.service:
        time_limit = desk.time_limit if variant.approves else desk.time_limit + TIME_FOR_PEOPLE
        account, trail = OnCall(variant.service, variant.approves).work(stage, time_limit)
        desk.transcript.write_text("\n".join(trail), "utf-8")
    elif variant.agent == PAWL:
        allowed = [word for risk in desk.allow for word in ("--allow", risk)]
        flags = ["--yes", *allowed, "--json", *_give_model(desk, variant, f"{problem.name}-{seed}.json")]
        account = _execute(stage, desk, [*_pawl(variant), "run", "-n", stage.namespace, *flags], desk.time_limit)
        if variant.replay and account.broke_down:
            raise LabError(f"the replay failed: {account.reason}")
    else:
        on_call = replace(stage, identity=("--kubeconfig", str(desk.kubeconfig)))
        account = BASELINES[variant.agent](on_call, problem)
    return account.model_copy(update={"tokens": account.tokens or 0})


def _give_model(desk: Desk, variant: Variant, cassette: str) -> list[str]:
    """Only now, so that the look at the healthy application costs no tokens. Returns the flags for its cassette."""
    if variant.model is None:
        return []
    headers = {name: value.get_secret_value() for name, value in variant.model.headers.items()}
    with Path(desk.environment["PAWL_CONFIG"]).open("a", encoding="utf-8") as config:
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
    """The one agent that is told the answer."""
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


def _execute(stage: Stage, desk: Desk, command: Sequence[str], time_limit: float) -> Account:
    path = os.pathsep.join([str(stage.lab.kubectl_path.parent), os.environ.get("PATH", os.defpath)])
    with (desk.directory / "out").open("w+b") as out, desk.transcript.open("w+b") as err:
        try:
            process = subprocess.Popen(
                command,
                env={**os.environ, **desk.environment, "PATH": path},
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
        said = last_lines(desk.transcript.read_text("utf-8", "replace")).rpartition("\n")[2][:600]
        return read_account(out.read(MAX_OUTPUT), f"{ending}: {said}" if status and said else ending, status == 0)


def _end(process: subprocess.Popen[bytes]) -> None:
    """Nothing that the agent started may outlive its run. It first gets time to undo what it has open."""
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(TIME_TO_STOP)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
