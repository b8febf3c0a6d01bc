"""Remembers which slips show a symptom, so that every agent meets the same mutants and none is screened twice."""

import secrets
from pathlib import Path

from pawl.domain.objects import Value
from pawl.domain.plans import digest
from pawl.drills.lab import Lab
from pawl.drills.mutants.candidates import Candidate
from pawl.home import home


class Screened(Value):
    mutant: str
    slip: str
    kept: bool
    reason: str
    """Its symptom, or why it was left out."""


def recalled(lab: Lab, candidate: Candidate) -> Screened | None:
    path = _path(lab, candidate)
    return Screened.model_validate_json(path.read_bytes()) if path.exists() else None


def remember(lab: Lab, candidate: Candidate, kept: bool, reason: str) -> Screened:
    screened = Screened(mutant=candidate.single.name, slip=str(candidate.mutant.slips[0]), kept=kept, reason=reason)
    path = _path(lab, candidate)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{secrets.token_hex(4)}")
    partial.write_text(screened.model_dump_json() + "\n", "utf-8")
    partial.replace(path)
    return screened


def _path(lab: Lab, candidate: Candidate) -> Path:
    single = candidate.single
    content = digest([lab.profile, single.manifests, single.mutant.model_dump(mode="json")])
    return home() / "bench" / "mutants" / f"{single.name}-{content[:12]}.json"
