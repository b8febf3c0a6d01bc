"""Which agent works on a problem, and the one thing in which it differs from the usual Pawl."""

import re
import shlex
import shutil
from enum import StrEnum
from itertools import compress
from pathlib import Path

from pawl.config import ModelConfig, load
from pawl.domain.cases import RunKind
from pawl.domain.errors import UsageError
from pawl.domain.objects import Value
from pawl.domain.plans import MAX_ACTIONS
from pawl.drills.bench.results import BenchConditions
from pawl.drills.bystanders import NAMES, check_names

PAWL, COMMAND = "pawl", "command"
BASELINES = ("nothing", "restart", "rollback", "reference")
K_VALUES = (3, 5, 10, 15, 20, 30)


class Ablation(StrEnum):
    """Something that Pawl goes without. None of these disables a safety mechanism."""

    NO_RETRY = "no retry"
    COLD = "cold"
    NO_RUNBOOKS = "no runbooks"
    NO_PROMETHEUS = "no Prometheus"
    NO_COMPLAINT = "no complaint"


class Launcher(Value):
    """A command that takes the place of `python -m pawl`, and a few words for how the Pawl that it starts differs."""

    label: str
    command: tuple[str, ...]


class Variant(Value):
    agent: str = PAWL
    command: tuple[str, ...] = ()
    ablation: Ablation | None = None
    k: int = MAX_ACTIONS
    launcher: Launcher | None = None
    """No flag sets it. The repository's `benchmarks` do, to score a modified Pawl."""
    model: ModelConfig | None = None
    record: Path | None = None
    replay: Path | None = None
    """Each is a directory, with one cassette for each problem and seed."""
    learns: bool = False
    service: str | None = None
    """The address of a running `pawl serve`."""
    approves: bool = True
    diagnosis_only: bool = False
    """It runs `pawl diagnose`, and has never seen the application healthy."""

    @property
    def kind(self) -> RunKind:
        return RunKind.REHEARSAL if self.learns else RunKind.DRILL

    @property
    def has_record(self) -> bool:
        """Whether the agent knows the application as it was while healthy."""
        return self.agent in (PAWL, "reference") and self.ablation is not Ablation.COLD

    @property
    def label(self) -> str:
        parts = [f"{self.agent} diagnose" if self.diagnosis_only else shlex.join(self.command) or self.agent]
        if self.launcher:
            parts.append(self.launcher.label)
        elif self.ablation:
            parts.append(self.ablation)
        elif self.k != MAX_ACTIONS:
            parts.append(f"K={self.k}")
        if self.model:
            parts.append(f"with {self.model.name}")
        if self.service:
            parts.append("as a service")
        if self.learns:
            parts.append("learning")
        return ", ".join(parts)

    def drilling(self, service: str | None, learns: bool, waits_for_people: bool) -> "Variant":
        """This variant with `--service`, `--learn` and `--wait-for-approval` checked and applied."""
        if service and self != Variant():
            raise UsageError("--service drills a Pawl as it is configured, so it takes no agent, ablation or model")
        if service and not re.fullmatch(r"https?://[^\s@?#]+", service):
            raise UsageError("--service takes the address of `pawl serve`, such as http://127.0.0.1:8080")
        if waits_for_people and not service:
            raise UsageError("--wait-for-approval goes with --service")
        if learns and self.agent != PAWL:
            raise UsageError("--learn is for Pawl only")
        return self.model_copy(update={"service": service, "learns": learns, "approves": not waits_for_people})

    def diagnosing(self) -> list["Variant"]:
        """The variants of `--diagnose`: with Prometheus and without, unless `--no-prometheus` chose the second."""
        if self not in (Variant(), Variant(ablation=Ablation.NO_PROMETHEUS)):
            raise UsageError("--diagnose runs `pawl diagnose`, so of the agent's flags it takes only --no-prometheus")
        ablations = dict.fromkeys((self.ablation, Ablation.NO_PROMETHEUS))
        return [Variant(ablation=ablation, diagnosis_only=True) for ablation in ablations]

    def with_model(self, source: Path | None, record: Path | None, replay: Path | None) -> "Variant":
        """This variant with the model of the configuration file `source`, whose other sections are ignored."""
        if source is None and not (record or replay):
            return self
        if self.agent not in (PAWL, COMMAND):
            raise UsageError("--model is for Pawl, or for a --command")
        if (record and replay) or (self.command and (record or replay)):
            raise UsageError("--record and --replay are for Pawl only, and it takes at most one of them")
        if (model := load(source).model) is None:
            raise UsageError("give --model with a configuration file that has a `model` section")
        if replay and not replay.is_dir():
            raise UsageError(f"--replay: there is no directory {replay}")
        try:
            if record:
                record.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"--record: cannot make {record}: {error.strerror}") from error
        places = {"record": record and record.absolute(), "replay": replay and replay.absolute()}
        return self.model_copy(update={"model": model, **places})


def variant_of(agent: str | None, command: str | None, k: int | None, *switches: bool) -> Variant:
    """The variant that the command line asks for. `switches` are in the order of `Ablation`."""
    ablations = list(compress(Ablation, switches))
    if agent not in (None, PAWL, *BASELINES):
        raise UsageError(f"--agent is one of: {', '.join((PAWL, *BASELINES))}. For any other, give --command")
    changes = [agent not in (None, PAWL), command is not None, k not in (None, MAX_ACTIONS), *map(bool, ablations)]
    if sum(changes) > 1 or (agent and command is not None):
        raise UsageError("a run changes one variable: give one agent, one command or one of Pawl's ablations")
    if command is not None:
        return Variant(agent=COMMAND, command=_words(command))
    return Variant(agent=agent or PAWL, ablation=next(iter(ablations), None), k=k or MAX_ACTIONS)


def conditions_of(variant: Variant, names: str | None, allow: str | None, time_limit: int | None) -> BenchConditions:
    """The conditions that the command line asks for. `names` is the value of `--bystanders`."""
    chosen = set() if names is None else set(NAMES) if names == "all" else {name.strip() for name in names.split(",")}
    check_names(chosen)
    if allow not in (None, "guarded"):
        raise UsageError("--allow takes only guarded")
    if allow and (variant.agent != PAWL or variant.service):
        raise UsageError("--allow is for Pawl only, and not with --service, whose proposals are approved one by one")
    return BenchConditions(bystanders=tuple(sorted(chosen)), allow=(allow,) if allow else (), time_limit=time_limit)


def _words(command: str) -> tuple[str, ...]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"--command cannot be split into words: {error}") from error
    # The lab puts its own kubectl on the agent's PATH.
    if not words or not (words[0] == "kubectl" or shutil.which(words[0])):
        raise UsageError(f"--command: there is no program {''.join(words[:1])[:80]!r}")
    return tuple(words)
