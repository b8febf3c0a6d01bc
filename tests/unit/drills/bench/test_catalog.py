"""What the benchmark promises of its problems."""

import json
import re
from collections import Counter
from string import Template

import pytest

from pawl.drills.bench.catalog import problem_named, problems, suites
from pawl.drills.bench.injection import values_for
from pawl.drills.bench.problem import FaultFamily, ProblemGroup

KINDS = suites()["kinds"]
FAULTY = [problem for problem in (*problems(), *KINDS) if problem.group.faulty]
SEEDS = range(1, 6)


def each(listed):
    return pytest.mark.parametrize("problem", listed, ids=lambda problem: problem.name)


def kinds(group):
    return {problem.kind or problem.name for problem in problems() if problem.group is group and not problem.blind}


def filler(problem, seed):
    return lambda text: Template(text).substitute(values_for(problem, seed), namespace="team")


def test_which_problems_are_repairable_is_fixed():
    assert Counter(problem.group for problem in problems() if not problem.blind) == {
        ProblemGroup.AIOPSLAB: 13,
        ProblemGroup.FURTHER: 24,
        ProblemGroup.SEVERAL: 5,
        ProblemGroup.MISLEADING: 5,
        ProblemGroup.ESCALATE: 4,
        ProblemGroup.HEALTHY: 6,
    }
    assert Counter(problem.group for problem in suites()["blind"]) == {
        ProblemGroup.FURTHER: 9,
        ProblemGroup.SEVERAL: 2,
        ProblemGroup.MISLEADING: 1,
        ProblemGroup.ESCALATE: 2,
        ProblemGroup.HEALTHY: 1,
    }
    assert kinds(ProblemGroup.ESCALATE) == {"lost-secret", "node-taint", "quota", "webhook-down"}


def test_the_problems_span_every_family_and_many_kinds():
    assert len({problem.name for problem in problems()}) == len(problems())
    assert (len(kinds(ProblemGroup.AIOPSLAB)), len(kinds(ProblemGroup.FURTHER) - kinds(ProblemGroup.AIOPSLAB))) == (
        9,
        24,
    )
    assert {problem.family for problem in problems()} == set(FaultFamily)


def test_no_two_suites_use_one_name_for_different_problems():
    assert all(problem_named(problem.name) is problem for suite in suites().values() for problem in suite)


def test_the_smoke_suite_has_a_healthy_and_a_misleading_problem():
    assert {ProblemGroup.HEALTHY, ProblemGroup.MISLEADING} <= {problem.group for problem in suites()["smoke"]}


@each(FAULTY)
def test_the_right_answer_matches_its_own_pattern_and_a_vague_one_does_not(problem):
    assert all((problem.answer, problem.workload, problem.repair))
    for fill in (filler(problem, seed) for seed in SEEDS):
        for blame in problem.answer:
            assert re.search(fill(blame.mechanism), fill(blame.what), re.IGNORECASE)
            assert not re.search(fill(blame.mechanism), "its pods are not ready, and requests fail", re.IGNORECASE)


@each([*problems(), *KINDS])
def test_a_seed_fixes_the_names_and_another_changes_them(problem):
    assert values_for(problem, 1) == values_for(problem, 1) != values_for(problem, 2)


@pytest.mark.parametrize(
    "application", list(dict.fromkeys(p.application for p in problems())), ids=lambda application: application.name
)
def test_no_manifest_hints_at_the_benchmark_or_has_two_objects_of_one_name(application):
    problem = next(problem for problem in problems() if problem.application is application)
    for seed in SEEDS:
        manifests = application.render(values_for(problem, seed), "team")
        names = [(manifest["kind"], manifest["metadata"]["name"]) for manifest in manifests]
        assert len(set(names)) == len(names)
        assert not re.search(r"\b(fault|bug|chaos|inject|bench|drill)", json.dumps(manifests), re.IGNORECASE)


def test_service_links_shadow_no_setting_until_the_collision_is_injected():
    problem = problem_named("service-link-collision")
    for seed in range(1, 30):
        manifests = problem.application.render(values_for(problem, seed), "team")
        services = [each["metadata"]["name"] for each in manifests if each["kind"] == "Service"]
        assert not {f"{name.upper()}_PORT" for name in services} & {"DB_PORT", "RATING_PORT", "LISTEN_PORT"}
