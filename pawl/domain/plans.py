"""Causes, the plans that would repair them, and the writes that a plan's dry run yields."""

import hashlib
import json
from collections.abc import Sequence
from enum import StrEnum
from typing import Literal

from pydantic import Field

from pawl.domain.credentials.names import CredentialVariables
from pawl.domain.diff import Change
from pawl.domain.errors import RefusedError
from pawl.domain.git import Commit, GitLocation
from pawl.domain.objects import Json, Ref, Value
from pawl.domain.risk import Risk

MAX_ACTIONS = 20


class ActionCall(Value):
    """One action of the registry, with its target and parameters."""

    action: str
    target: Ref
    params: Json = {}


class ExternalAgent(Value):
    """An agent outside Pawl that proposes a change. It states both fields itself, and neither is verified."""

    client: str
    reason: str

    def __str__(self) -> str:
        return f'the outside agent "{self.client}"'

    @property
    def stated_reason(self) -> str:
        return f"{self} gives this reason, which Pawl has not checked: {json.dumps(self.reason, ensure_ascii=False)}"


class ModelCheck(Value):
    """A GET through the API server's proxy, with the answer that a model expects once its repair has worked."""

    service: Ref
    port: str
    path: str
    scheme: Literal["http", "https"] = "http"
    status: int | None = None
    """Without it, any from 200 to 399 passes."""
    contains: str | None = None
    text_is_the_fault: bool = False
    """The request got no error, and lacked only this text, which a person had named."""

    @property
    def name(self) -> str:
        """A later check of the same address takes an earlier one's place."""
        return f"{self.service.name}:{self.port}{self.path}"[:100]

    @property
    def expected(self) -> str:
        text = f" with the text {json.dumps(self.contains, ensure_ascii=False)}" if self.contains else ""
        return f"{self.status}{text}"

    def without_guesses(self) -> "ModelCheck":
        """The check that fails only while the fault lasts, even if the model expected the wrong answer."""
        return self.model_copy(update={"status": None, "contains": self.contains if self.text_is_the_fault else None})


class Plan(Value):
    """The actions that make up one repair, in order."""

    calls: list[ActionCall]
    summary: str
    confidence: float = 1
    causes: list[Ref] = []
    """The objects that it repairs. Empty when a person or an external agent chose the action."""
    by_model: bool = False
    needs_a_person: list[str] = []
    """Why the plan has to be approved by someone who has seen it, and so never by `--yes`."""
    checks: list[ModelCheck] = Field(default=[], exclude_if=lambda checks: not checks)
    """The request that measures a model's plan, where no other signal can."""
    outsider: ExternalAgent | None = None  # The external agent that proposed it. Stored data fixes this name.
    credential_variables: CredentialVariables = {}
    """The credential variables fed by the ConfigMaps that it changes. They let it be redacted without a cluster."""

    def with_credential_variables(self, variables: CredentialVariables) -> "Plan":
        """A copy that records those of `variables` that concern its ConfigMaps."""
        names = [call.target.name for call in self.calls if call.target.kind == "ConfigMap"]
        own = {name: variables[name] for name in names if name in variables}
        return self.model_copy(update={"credential_variables": own}) if own else self

    @property
    def targets(self) -> list[str]:
        return [str(call.target) for call in self.calls]

    @property
    def digest(self) -> str:
        return digest([call.model_dump() for call in self.calls])


class Basis(StrEnum):
    """What a cause rests on."""

    OBSERVED = "observed"
    CHANGE = "change"
    MODEL = "model"
    PERSON = "person"


_BASIS_IN_WORDS = {
    Basis.OBSERVED: "observed in the cluster",
    Basis.CHANGE: "inferred from a recorded change",
    Basis.MODEL: "the model's opinion",
    Basis.PERSON: "named by a person",
}


class Cause(Value):
    kind: str
    namespace: str
    name: str
    group: str = Field(default="", exclude_if=lambda group: not group)
    """A custom resource's API group."""
    summary: str
    confidence: float
    evidence: list[str] = []
    next_step: str = ""
    """What a person should do, where Pawl has no repair."""
    repairs: list[Plan] = []
    explains: list[Ref] = []
    """The workloads whose symptoms this cause accounts for."""
    by_model: bool = False
    basis: Basis | None = None
    """None in a cause that an earlier release stored."""
    unexplained: bool = Field(default=False, exclude_if=lambda unexplained: not unexplained)
    """The object is seen to fail, and nothing says why. It may well be at fault, but it rules out no other cause."""
    is_a_named_change: bool = Field(default=False, exclude_if=lambda is_named: not is_named)
    """The first repair takes back a change from a version that worked, and the failure itself points to that change."""

    @property
    def explanation_confidence(self) -> float:
        """The confidence that the trouble is explained, and not only located."""
        return 0 if self.unexplained else self.confidence

    @property
    def basis_in_words(self) -> str:
        """Empty where the basis is not known."""
        basis = Basis.MODEL if self.by_model else self.basis
        return _BASIS_IN_WORDS[basis] if basis else ""

    @property
    def ref(self) -> Ref:
        return Ref(kind=self.kind, namespace=self.namespace, name=self.name, group=self.group)

    def is_repaired_by(self, calls: Sequence[ActionCall]) -> bool:
        return any(all(call in calls for call in plan.calls) for plan in self.repairs)


class RunbookJobs(Value):
    """A runbook's forward and inverse steps, as Job manifests that have no name yet."""

    forward: Json
    inverse: Json


class Write(Value):
    """One request to the API server, with all that is needed to undo it."""

    verb: Literal["patch", "create", "evict", "run"]
    target: Ref
    uid: str = ""
    changes: list[Change] = []
    json_patch: list[Json] = []
    """The same changes, for kubectl."""
    body: Json = {}
    """The object to create."""
    defaulted: Json = {}
    """`body` as the server's dry run returned it, so that its defaults are not taken for someone else's edits."""
    jobs: RunbookJobs | None = None
    """The Jobs of a `run`. The target is then the workload that they repair, whose spec stays as it is."""
    no_inverse: str = ""
    """Why this write cannot be undone. Empty if it can."""
    endangered: list[str] = []
    """Serving pods that the old spec could not re-create. An undo restores the spec, but not these pods."""
    refresh: bool = False
    """True if it only makes pods pick up an earlier write. An undo therefore also does it last."""
    risk: Risk | None = None
    """None for an undo's write, and for one stored under schema 6, which had no risk classes."""
    pauses_sync: bool = False
    """True if it is no part of the repair, and only keeps Argo CD or Flux from reverting that."""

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
    """One action of a plan, with its writes and their expected consequences."""

    call: ActionCall
    writes: list[Write]
    blast_radius: BlastRadius = BlastRadius()
    rollouts: list[Ref] = []
    """Workloads whose pods come and go because of this step."""
    propagation: float = 0
    """Seconds to allow for the part of the change whose arrival the API does not show."""
    lands_early: bool = False
    """True if the end of the symptoms shows that the change has arrived everywhere."""
    lands_in: float = 0
    """The most seconds that the change may need to take effect."""
    warnings: list[str] = []


class Route(StrEnum):
    """How a change reaches the cluster."""

    LIVE = "live"
    PULL_REQUEST = "pull_request"
    PAUSE = "pause"
    """Live while the sync is paused, and then by a pull request too."""


class DryRun(Value):
    """A plan as the API server's dry run returned it. This is what a person approves."""

    plan: Plan
    steps: list[Step]
    warnings: list[str] = []
    watch_for: float = 0
    """Seconds to watch for a revert, where a controller last wrote a field."""
    symptoms: list[str] = []
    """The signals that it was proposed to cure."""
    git: list[GitLocation] = []
    """Where its targets are deployed from."""
    would_be_reverted: bool = False
    """An operator or a GitOps tool would take it back, or may."""
    commit: Commit | None = None
    """The same change in Git, for a pull request."""
    pauses: list[Write] = []
    """What pauses the sync before the steps' writes."""
    puts_back: bool = False
    """A person is putting back some of the edits that a repair took back together. That needs no gain to be kept."""

    @property
    def route(self) -> Route:
        return Route.PAUSE if self.pauses else Route.PULL_REQUEST if self.commit else Route.LIVE

    @property
    def writes(self) -> list[Write]:
        return [write for step in self.steps for write in step.writes]

    @property
    def is_reversible(self) -> bool:
        """Whether an undo would bring everything back, the present pods included."""
        return not any(write.no_inverse or write.endangered for write in self.writes)

    @property
    def risk(self) -> Risk | None:
        risks = [each.risk for each in (*self.pauses, *self.writes, self.commit) if each and each.risk]
        return Risk.highest(risks) if risks else None

    @property
    def digest(self) -> str:
        """A hash of the diff. It leaves out a restart's timestamp, or no two restarts would be equal."""
        return digest(
            [
                [
                    write.verb,
                    write.target.model_dump(),
                    write.uid,
                    write.body,
                    [c.model_dump() for c in _without_restart_stamp(write)],
                    *([write.jobs.model_dump()] if write.jobs else []),
                ]
                for write in self.writes
            ]
        )


class RefusedPlanError(RefusedError):
    """Pawl refuses a plan. The error carries the diff, so that a person can make the change elsewhere."""

    def __init__(self, message: str, preview: DryRun) -> None:
        super().__init__(message)
        self.preview = preview


RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _without_restart_stamp(write: Write) -> list[Change]:
    return [change for change in write.changes if change.path[-1] != RESTARTED_AT]
