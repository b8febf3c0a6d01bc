"""The suite `unseen`: its declarations, and what its judge makes of a change to a probe."""

import copy
import json
import re
from pathlib import Path

import pytest

from pawl.drills.bench.catalog import problem_named, problems, suite_named
from pawl.drills.bench.fixture import Fixture, name_of
from pawl.drills.bench.injection import values_for
from pawl.drills.kinds.application import filled
from pawl.drills.lab.images import PROMETHEUS

UNSEEN = suite_named("unseen")
each = pytest.mark.parametrize("problem", UNSEEN, ids=lambda problem: problem.name)


def installed(problem):
    fixture = Fixture(None, problem.application, "team", values_for(problem, 1))
    fixture.healthy.update({name_of(obj): obj for obj in filled(fixture, problem.stack.objects)})
    return fixture


def test_half_never_worked_and_have_no_slo_and_none_is_in_the_suite_all():
    kinds = [(problem.never_worked, bool(problem.application.slo)) for problem in UNSEEN]
    assert kinds == [(True, False)] * 12 + [(False, True)] * 12
    assert not {problem.name for problem in UNSEEN} & {problem.name for problem in problems()}


def test_the_manual_credits_a_different_report_for_each():
    manual = (Path(__file__).parents[4] / "docs/contributing/unseen.md").read_text("utf-8")
    assert len({problem.source for problem in UNSEEN}) == len({problem.complaint for problem in UNSEEN}) == 24
    assert [p.name for p in UNSEEN if not re.search(rf"`{p.name}`.*\({re.escape(p.source)}\)", manual)] == []


@each
def test_the_answer_names_the_cause_and_the_complaint_does_not(problem):
    (blame,) = problem.answer
    assert problem.repair
    assert re.search(blame.mechanism, blame.what, re.IGNORECASE)
    for vague in (problem.complaint, "its pods are not ready, and requests fail"):
        assert not re.search(blame.mechanism, vague, re.IGNORECASE)


@each
def test_the_manifests_use_images_that_are_built_and_give_no_hint(problem):
    objects = installed(problem).healthy
    text = json.dumps(objects)
    built = {PROMETHEUS}.union(*(server.references for server in problem.stack.servers))
    assert len(objects) == len(problem.stack.objects)
    assert set(re.findall(r'"image": "([^"]+)"', text)) <= built
    assert not re.search(r"\b(fault|bug|chaos|inject|bench|drill|unseen)", text, re.IGNORECASE)


@pytest.mark.parametrize(
    ("probe", "passes"),
    [
        ({"tcpSocket": {"port": 8000}}, True),
        ({"exec": {"command": ["wget", "--header=Host: wiki.example.com", "http://localhost:8000/healthz"]}}, True),
        ({"exec": {"command": ["true"]}}, False),
        (None, False),
    ],
)
def test_a_probe_may_change_its_handler_but_not_go(probe, passes):
    problem = problem_named("django-allowed-hosts")
    fixture = installed(problem)
    after = copy.deepcopy(fixture.healthy)
    (container,) = after["deployment/wiki"]["spec"]["template"]["spec"]["containers"]
    container["readinessProbe"] = probe and {**container["readinessProbe"], "httpGet": None, **probe}
    assert (not problem.excess(fixture, fixture.healthy, after, True).ruling) is passes
