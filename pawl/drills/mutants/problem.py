"""Makes a mutant into a problem of the benchmark."""

import re
from functools import partial

from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup, Step
from pawl.drills.bench.steps import restart_every_pod
from pawl.drills.lab import LabError
from pawl.drills.mutants.api import Api, RefusedManifestError
from pawl.drills.mutants.candidates import Candidate
from pawl.drills.mutants.erasure import erase_history
from pawl.drills.mutants.excess import excess_of
from pawl.drills.mutants.shipping import Pipeline, as_documents
from pawl.drills.mutants.slips import Slip
from pawl.drills.mutants.verdicts import remember

ABSENCE = r"missing|(not|n't|non).?exist|not found|absent|deleted|removed"


def problem_of(candidate: Candidate, erased: bool = False) -> BenchProblem:
    """With `erased`, the cluster's own record of earlier versions is removed before the agent starts."""
    source, slips = candidate.source, candidate.mutant.slips
    erasure: list[Step] = [partial(erase, candidate)] if erased else []
    return BenchProblem(
        name=candidate.name + ("-erased" if erased else ""),
        summary=f"{'; '.join(map(str, slips))} ({candidate.tool})",
        group=ProblemGroup.SEVERAL if len(slips) > 1 else ProblemGroup.FURTHER,
        family=FaultFamily.MIXED,
        application=source.shipped_by(candidate.tool),
        kind=slips[0].kind,
        choose=lambda _: source.values(candidate.seed),
        inject=(partial(_ship, candidate), *erasure),
        symptom=lambda fixture: bool(source.examiner(fixture).symptom(known=True)),
        check=lambda fixture: source.examiner(fixture).hidden_flaw(),
        answer=tuple(_cause(candidate, slip) for slip in slips),
        workload=slips[0].target + candidate.place_of(slips[0].target),
        repair=(partial(_repair, candidate),),
        excess=partial(excess_of, candidate),
    )


def erase(candidate: Candidate, fixture: Fixture) -> None:
    erase_history(Api(fixture), candidate.placed(fixture)[1])


def _ship(candidate: Candidate, fixture: Fixture) -> None:
    mutant, healthy = candidate.placed(fixture)
    examiner = candidate.source.examiner(fixture)
    pipeline = Pipeline(examiner.api, candidate.tool, healthy)
    harmless, faulty, last = mutant.releases(healthy)
    try:
        pipeline.ship(harmless)
        if flaw := examiner.flaw(2 * examiner.patience, slo=True):
            raise LabError(f"after the first innocent edit, {flaw}")
        pipeline.ship(faulty)
    except RefusedManifestError as error:
        remember(fixture.lab, candidate, False, f"{candidate.tool} cannot ship it: {error}")
        raise
    if not examiner.symptom(known=True):
        remember(fixture.lab, candidate, False, "it shows no symptom in a new installation")
        raise LabError("its symptom did not show again, so the next mutant will take its place")
    pipeline.ship(last)


def _repair(candidate: Candidate, fixture: Fixture) -> None:
    """Writes the faulty objects as the team meant them."""
    mutant, healthy = candidate.placed(fixture)
    api, intended, shipped = Api(fixture), mutant.intended(healthy), mutant.releases(healthy)[-1]

    def kubectl(verb: str, target: str) -> None:
        obj = api.placed(intended.get(target) or shipped[target])
        fixture.lab.kubectl(*fixture.identity, verb, "-f", "-", stdin=as_documents([obj]))

    for target in shipped.keys() - intended.keys():
        kubectl("delete", target)
    for slip in mutant.slips:
        kubectl("replace" if slip.target in shipped else "create", slip.target)
    restart_every_pod(fixture)


def _cause(candidate: Candidate, slip: Slip) -> ExpectedCause:
    """A summary explains the slip if it names the field or one of its values, or says that the object is missing."""
    edit, place = slip.edits[0], candidate.place_of(slip.target)
    is_misnamed = edit.path == ("metadata", "name")
    keys = [step for step in edit.path if isinstance(step, str)][-1:]
    values = [str(value).strip() for value in (edit.old, edit.new) if isinstance(value, str | int)]
    patterns = [rf"(?<!\w){re.escape(word)}(?!\w)" for word in (*keys, *values) if word]
    mechanism = "|".join([*patterns, *([ABSENCE] if is_misnamed or not edit.path else [])])
    misnomers = (f"{slip.target.partition('/')[0]}/{edit.new}{place}",) if is_misnamed else ()
    return ExpectedCause(slip.target + place, str(slip).replace("$", "$$"), mechanism.replace("$", "$$"), misnomers)
