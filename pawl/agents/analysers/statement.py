"""`Statement`: one thing that Kubernetes says about the pods of an object, or that they log."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pawl.agents.analysers.corrections import containers_in, setting
from pawl.agents.candidates import Candidate, Finding, Repair
from pawl.agents.context import DiagnosisContext
from pawl.domain.diff import Path
from pawl.domain.objects import Json, Ref
from pawl.evidence.container_settings import Setting, settings_of
from pawl.evidence.pod_warnings import PodWarning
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

    def setting(self, path: Path, value: object, summary: str) -> list[Repair]:
        return setting(self.context, self.ref, path, value, summary)

    def blames(
        self, summary: str, repairs: Sequence[Repair] = (), step: str = "", ref: Ref | None = None, also: object = ""
    ) -> Candidate:
        """The candidate that rests on it. The object at fault is `ref`, or else the pods' owner."""
        evidence = [f"{self.ref} logged: {self.line}" if self.warning.reason == LOGGED else self.warning, also]
        return Candidate(ref or self.ref, summary, Finding.STATEMENT, evidence, repairs, step, [self.ref], quoted=True)
