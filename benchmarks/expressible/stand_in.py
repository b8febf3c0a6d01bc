"""A script that stands in for a capable model. It is told the answer, so it shows only what a model could express."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from benchmarks.expressible.translation import calls_for
from pawl.agents.llm.schema import MAX_LOOKS
from pawl.agents.llm.session import mentions_name
from pawl.domain.objects import Json
from pawl.domain.plans import ActionCall, Cause
from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.injection import perform
from pawl.drills.bench.inventory import differences, take_inventory
from pawl.drills.bench.problem import BenchProblem
from pawl.evidence.evidence import Evidence
from pawl.tools.llm import ChatModel, ModelReply, estimate_tokens

NO_EXHIBIT = "none"


def citation(prompt: str, name: str, marks: str = "|~") -> Json:
    """Cites the first line that names the object, in a piece of evidence with one of these marks."""
    exhibit = ""
    for line in (line for line in prompt.splitlines() if line[:1] in tuple(marks)):
        if heading := re.match(r".\[(.*?)\] from ", line):
            exhibit = heading[1]
        elif mentions_name(f"{exhibit} {line}", name):
            return {"exhibit": exhibit, "quote": line[2:]}
    return {"exhibit": NO_EXHIBIT, "quote": f"nothing names {name}"}


@dataclass(frozen=True)
class StandIn(ChatModel):
    """A scripted model.

    It looks up each faulty object once, as a careful model would, names them, and gives the reference repair.
    """

    fixture: Fixture = field(kw_only=True)
    problem: BenchProblem = field(kw_only=True)
    evidence: Evidence = field(kw_only=True)
    findings: list[Cause] = field(kw_only=True)
    repaired: list[Json] = field(default_factory=list, kw_only=True)
    """The objects that the reference repair changed, as it left them."""

    def ask(self, messages: Sequence[tuple[str, str]], schema: Json, patience: float) -> ModelReply:
        prompt = "\n".join(text for role, text in messages if role == "user")
        if "Remedy" in schema["$defs"]:
            reply = json.dumps(self._remedy(prompt))
        else:
            reply = json.dumps({"answer": self._causes(prompt)} if len(messages) > 2 else {"look": self._looks()})
        return ModelReply(reply, estimate_tokens(*(text for _, text in messages)), estimate_tokens(reply))

    def _looks(self) -> list[Json]:
        blamed = [self.fixture.fill(blame.target) for blame in self.problem.answer][:4]
        hit = [{"tool": tool, "target": self.fixture.fill(self.problem.workload)} for tool in ("describe", "logs")]
        return [*({"tool": "get", "target": target} for target in blamed), *hit]

    def _causes(self, prompt: str) -> Json:
        blamed = {self.fixture.fill(blame.target): self.fixture.fill(blame.what) for blame in self.problem.answer}
        causes = [
            {"target": target, "summary": what, "confidence": 1, "evidence": [citation(prompt, name, "|~>")]}
            for target, what in blamed.items()
            for name in target.split("/")[1:]
        ]
        return {"causes": causes}

    def _remedy(self, prompt: str) -> Json:
        evidence = {str(call.target): citation(prompt, call.target.name) for call in self._calls}
        if unseen := [target for target, cited in evidence.items() if cited["exhibit"] == NO_EXHIBIT]:
            return {"look": [{"tool": "get", "target": target} for target in unseen[:MAX_LOOKS]]}
        actions = [{"action": call.action, "target": str(call.target), "params": call.params} for call in self._calls]
        return {"answer": {"summary": "the reference repair", "actions": actions, "evidence": [*evidence.values()]}}

    @cached_property
    def _calls(self) -> list[ActionCall]:
        before = take_inventory(self.fixture)
        perform(self.fixture, self.problem.repair)
        after = take_inventory(self.fixture)
        self.repaired.extend(after[name] for name in differences(before, after) if name in after)
        return calls_for(self.evidence, self.repaired, self.findings)
