"""`Statement`: one thing that Kubernetes says about the pods of an object, or that they log."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pawl.agents.analysers.corrections import containers_in, rewriting, setting
from pawl.agents.analysers.matching import the_only
from pawl.agents.candidates import Candidate, Finding, Repair
from pawl.agents.context import DiagnosisContext
from pawl.domain.diff import Path
from pawl.domain.objects import Json, Ref
from pawl.evidence.container_settings import Setting, settings_of
from pawl.evidence.health import health_of
from pawl.evidence.pod_warnings import CRASH, PodWarning
from pawl.evidence.references import pod_spec_in

LOGGED = "logged"
"""Stands for the reason of a warning that is a line of a log."""


@dataclass(frozen=True)
class Statement:
    context: DiagnosisContext
    obj: Json
    warning: PodWarning
    found: re.Match[str]
    """The words by which the table knew it."""

    @property
    def ref(self) -> Ref:
        return Ref.of(self.obj)

    @property
    def line(self) -> str:
        return self.warning.message

    @property
    def spec(self) -> Json:
        return pod_spec_in(self.obj)[1]

    @property
    def spec_path(self) -> Path:
        return pod_spec_in(self.obj)[0]

    @property
    def containers(self) -> list[tuple[Path, Json]]:
        """The containers of the template that it may be about, each with its path."""
        return [each for each in containers_in(self.obj) if self.warning.container in ("", each[1]["name"])]

    @property
    def settings(self) -> list[Setting]:
        return settings_of(self.context.view, self.obj)

    @property
    def is_down(self) -> bool:
        return health_of(self.context.view, self.obj).is_degraded or bool(self.context.pod_warnings(self.obj, CRASH))

    def unused_configmap_with(self, key: str) -> str | None:
        """The name of the one ConfigMap that has this key, that the object does not use, and that is no other's own."""
        having = (Ref.of(each) for each in self.context.view.all("ConfigMap") if key in each.get("data", {}))
        users = {each.name: self.context.evidence.dependencies.callers_of(each) for each in having}
        return the_only(name for name, own in users.items() if len(own) != 1 and self.ref not in own)

    def replacing(self, held: Setting, old: str, new: str) -> list[Repair]:
        """The repair that replaces a word in a variable or file."""
        value = re.sub(rf"(?<![\w-]){re.escape(old)}(?![\w-])", lambda _: new, held.value)
        return rewriting(self.context, held, value, f"change {old} to {new} in {held.name} of {held.holder}")

    def lacks(self, holder: Ref, summary: str, repairs: list[Repair], step: str) -> Candidate:
        """The candidate for something that the program asks for, and that `holder` fails to provide."""
        return replace(self.blames(summary, repairs, step, holder), finding=Finding.BROKEN_REFERENCE)

    def setting(self, path: Path, value: object, summary: str) -> list[Repair]:
        return setting(self.context, self.ref, path, value, summary)

    def blames(
        self, summary: str, repairs: Sequence[Repair] = (), step: str = "", ref: Ref | None = None, also: object = ""
    ) -> Candidate:
        """The candidate that rests on it. The object at fault is `ref`, or else the pods' owner."""
        evidence = [f"{self.ref} logged: {self.line}" if self.warning.reason == LOGGED else self.warning, also]
        return Candidate(ref or self.ref, summary, Finding.STATEMENT, evidence, repairs, step, [self.ref], quoted=True)
