"""From a cause to the writes that would repair it."""

import hashlib
import json
from typing import Literal

from pawl.domain.credentials.variables import Variables
from pawl.domain.errors import RefusedError
from pawl.domain.fields import Change
from pawl.domain.objects import Json, Ref, Value
from pawl.domain.risk import Risk

MAX_ACTIONS = 20


class Call(Value):
    """One action of the registry, with its target and parameters."""

    action: str
    target: Ref
    params: Json = {}


class Outsider(Value):
    """An agent that is no part of Pawl. Both fields are its own words, and nothing vouches for them."""

    client: str
    reason: str

    def __str__(self) -> str:
        return f'the outside agent "{self.client}"'

    @property
    def testimony(self) -> str:
        return f"{self} gives this reason, which Pawl has not checked: {json.dumps(self.reason, ensure_ascii=False)}"


class Plan(Value):
    calls: list[Call]
    summary: str
    confidence: float = 1
    causes: list[Ref] = []
    """Empty when a person or an outside agent chose the action."""
    by_model: bool = False
    outsider: Outsider | None = None
    credential_variables: Variables = {}
    """Those that take a key of its ConfigMaps. They say which values to hide when no cluster is at hand to ask."""

    def knowing(self, variables: Variables) -> "Plan":
        names = [call.target.name for call in self.calls if call.target.kind == "ConfigMap"]
        own = {name: variables[name] for name in names if name in variables}
        return self.model_copy(update={"credential_variables": own}) if own else self

    @property
    def targets(self) -> list[str]:
        return [str(call.target) for call in self.calls]

    @property
    def digest(self) -> str:
        return digest([call.model_dump() for call in self.calls])


class Cause(Value):
    kind: str
    namespace: str
    name: str
    summary: str
    confidence: float
    evidence: list[str] = []
    next_step: str = ""
    """What a person should do, where Pawl has no repair."""
    repairs: list[Plan] = []
    explains: list[Ref] = []
    """The workloads whose trouble this accounts for."""
    by_model: bool = False

    @property
    def ref(self) -> Ref:
        return Ref(kind=self.kind, namespace=self.namespace, name=self.name)


class Jobs(Value):
    """A runbook's two steps, as Jobs that have no name yet."""

    forward: Json
    inverse: Json


class Write(Value):
    """One request to the API server, with all that is needed to take it back."""

    verb: Literal["patch", "create", "evict", "run"]
    target: Ref
    uid: str = ""
    changes: list[Change] = []
    json_patch: list[Json] = []
    """The same changes, for kubectl."""
    body: Json = {}
    """The object to create."""
    jobs: Jobs | None = None
    """What to run. The target is then the workload that it repairs, whose spec stays as it is."""
    no_inverse: str = ""
    """Why this write cannot be taken back. Empty if it can."""
    endangered: list[str] = []
    """Serving pods that the old spec could not re-create. The spec can be restored, and they cannot."""
    refresh: bool = False
    """Only makes pods pick up an earlier write, so on the way back it comes last again."""
    risk: Risk | None = None
    """None for an undo's write, and for one that a release without risk classes stored."""

    @property
    def inverse(self) -> list[Change]:
        return [] if self.no_inverse and not self.endangered else [change.inverse() for change in self.changes]


class BlastRadius(Value):
    pods_replaced: int = 0
    down_at_once: int = 0
    """Serving pods that may be gone before a replacement is ready."""
    pods_added: int = 0
    callers: list[str] = []
    last_replica: bool = False


class Step(Value):
    call: Call
    writes: list[Write]
    blast_radius: BlastRadius = BlastRadius()
    rollouts: list[Ref] = []
    """Workloads whose pods come and go because of this step."""
    propagation: float = 0
    """Seconds for the part of the change whose arrival the API does not show."""
    lands_early: bool = False
    """If the symptoms go, the change has arrived everywhere."""
    lands_in: float = 0
    """The longest that it may all take, in seconds."""
    warnings: list[str] = []


class Preview(Value):
    """A plan as the API server's dry run returned it. This is what a person approves."""

    plan: Plan
    steps: list[Step]
    warnings: list[str] = []
    watch_for: float = 0
    """Seconds to watch for a revert, where a controller last wrote a field."""
    symptoms: list[str] = []
    """The signals that it was proposed to cure."""

    @property
    def writes(self) -> list[Write]:
        return [write for step in self.steps for write in step.writes]

    @property
    def risk(self) -> Risk | None:
        risks = [write.risk for write in self.writes if write.risk]
        return Risk.highest(risks) if risks else None

    @property
    def digest(self) -> str:
        """Identifies the diff. A restart's timestamp is left out, or no two restarts would be the same."""
        return digest(
            [
                [
                    write.verb,
                    write.target.model_dump(),
                    write.uid,
                    write.body,
                    [c.model_dump() for c in _lasting(write)],
                    *([write.jobs.model_dump()] if write.jobs else []),
                ]
                for write in self.writes
            ]
        )


class RefusedPlanError(RefusedError):
    """Carries the diff, for a person to make elsewhere."""

    def __init__(self, message: str, preview: Preview) -> None:
        super().__init__(message)
        self.preview = preview


RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _lasting(write: Write) -> list[Change]:
    return [change for change in write.changes if change.path[-1] != RESTARTED_AT]
