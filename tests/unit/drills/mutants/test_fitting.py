import json

import pytest
from typer.testing import CliRunner

from pawl.actions.k8s.pod_template import ImageSet
from pawl.actions.k8s.workloads import RolloutUndo, Scale
from pawl.agents.features import PRIOR_WEIGHTS, Suspect
from pawl.agents.ranking import confidences
from pawl.cli.main import app
from pawl.domain.errors import UsageError
from pawl.domain.plans import Plan
from pawl.drills.mutants.evidence_files import write_evidence
from pawl.drills.mutants.fitting import Example, cross_validated, fit
from pawl.drills.mutants.mutant import Mutant
from pawl.drills.mutants.recording import TRUTH, RecordedTruth, Recording
from pawl.drills.mutants.replay import attempt_of
from tests.support.objects import IMAGE, LATELY, container, evidence, pod_spec, ref, workload

INDEX, DESK = ref("Deployment", "index"), ref("Deployment", "desk")
CONTAINER = ("deployment/index", "spec", "template", "spec", "containers", "main")
SHIPPED = pod_spec(container(image="typo", env={"LOG": "debug"}))
BROKEN = evidence(workload("index", pod_spec(), SHIPPED, failing={"main": "ErrImagePull"}, changed=LATELY))
MISTYPED_IMAGE = RecordedTruth(
    name="mutant-library-1-1",
    application="library",
    tool="kubectl",
    at_fault=[INDEX],
    mutant=Mutant(slips=(), before=(), beside=(), after=()),
    faulty_fields=[(*CONTAINER, "image")],
    innocent_fields=[(*CONTAINER, "env", "LOG", part) for part in ("name", "value")],
    right={"deployment/index": workload("index", pod_spec(container(env={"LOG": "debug"})))[0]},
)


def rivals(*at_fault, application="library"):
    quoted, plain = (
        Suspect(INDEX, [], [{"change": 1, "quoted": 1}], [DESK]),
        Suspect(DESK, [], [{"change": 1}], [INDEX]),
    )
    return Example(application, [quoted, plain], at_fault)


def test_but_for_the_prior_a_fitted_confidence_is_the_frequency(monkeypatch):
    monkeypatch.setattr("pawl.drills.mutants.fitting.PULL", 0)
    weights = fit([rivals(INDEX)] * 3 + [rivals(DESK)] * 6 + [rivals()])
    assert confidences(rivals().suspects, weights) == pytest.approx({INDEX: 0.3, DESK: 0.6}, abs=0.01)
    assert weights["last_resort"] == PRIOR_WEIGHTS["last_resort"]


def test_an_application_is_judged_by_weights_that_never_saw_it():
    examples = [rivals(INDEX)] * 20 + [rivals(DESK, application="bakery")] * 20
    assert [is_right for _, is_right in cross_validated(examples)] == [False] * 40


@pytest.mark.parametrize(
    ("action", "judged"),
    [
        (ImageSet(container="main", image=IMAGE), (True, False, False, False)),
        (ImageSet(container="main", image="never-run-here"), (False, False, False, True)),
        (RolloutUndo(), (True, True, False, False)),
        (Scale(replicas=5), (False, False, True, False)),
        (ImageSet(container="absent", image=IMAGE), (False, False, False, True)),
    ],
)
def test_a_plan_is_compared_with_the_truth(action, judged):
    attempt = attempt_of(Plan(calls=[action.on(INDEX)], summary=""), MISTYPED_IMAGE, BROKEN)
    assert (
        tuple(map(bool, (attempt.takes_back, attempt.lost_edits, attempt.unneeded_changes, attempt.refusal))) == judged
    )


@pytest.fixture
def recorded(tmp_path):
    recording = Recording(tmp_path / MISTYPED_IMAGE.name)
    recording.directory.mkdir()
    (recording.directory / TRUTH).write_text(MISTYPED_IMAGE.model_dump_json())
    write_evidence(recording.path_of(warm=True), BROKEN)
    write_evidence(recording.path_of(warm=False), evidence(workload("index")))
    return tmp_path


def run(*arguments):
    return CliRunner().invoke(app, ["fit", *map(str, arguments)], catch_exceptions=False).output


def test_the_command_lists_only_the_misses(recorded):
    lines = [" ".join(line.split()) for line in run(recorded).splitlines()]
    assert lines[:3] == ["mutant-library-1-1 cold:", "no symptom", ""]
    assert "Every slip is taken back 1 0" in lines


def test_the_weights_are_stored_with_what_they_were_fitted_on(recorded):
    run(recorded, "--output", recorded / "weights.json")
    stored = json.loads((recorded / "weights.json").read_text())
    assert (stored["mutants"], stored["weights"].keys()) == ({"mutant-library-1": 1}, PRIOR_WEIGHTS.keys())


def test_what_cannot_be_read_or_written_is_refused(recorded):
    with pytest.raises(UsageError, match="holds no such recording"):
        run(recorded / "absent")
    with pytest.raises(UsageError, match="cannot write"):
        run(recorded, "--output", recorded / "absent" / "weights.json")
    (recorded / MISTYPED_IMAGE.name / TRUTH).write_text("{}")
    with pytest.raises(UsageError, match="cannot read the truth"):
        run(recorded)
