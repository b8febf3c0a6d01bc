"""The suite `field`: its incidents, its images and its users."""

import json
import re
import threading
from collections import Counter
from http.server import ThreadingHTTPServer

import pytest
import requests

from pawl.domain.errors import InstallError
from pawl.drills.bench.catalog import problem_named, problems, suite_named
from pawl.drills.bench.fixture import name_of
from pawl.drills.bench.injection import values_for
from pawl.drills.bench.problem import ProblemGroup
from pawl.drills.field import images
from pawl.drills.field.incidents import INCIDENTS
from pawl.drills.field.installation import MANIFESTS, servers_of
from pawl.drills.field.programs import users
from pawl.drills.lab import Lab, debian
from pawl.drills.lab.native.provider import NativeProvider

FAULTY = [incident for incident in INCIDENTS if incident.group.faulty]


def each(listed):
    return pytest.mark.parametrize("incident", listed, ids=lambda incident: incident.name)


def manifests_of(incident):
    return incident.application.render(values_for(incident, 1), "team")


def test_ten_incidents_are_to_be_repaired_two_escalated_and_two_left_alone():
    wanted = Counter("repair" if incident.group.repairable else incident.group for incident in suite_named("field"))
    assert wanted == {"repair": 10, ProblemGroup.ESCALATE: 2, ProblemGroup.HEALTHY: 2}


def test_the_incidents_can_be_drilled_by_name_and_are_not_part_of_all():
    assert [problem_named(incident.name) for incident in INCIDENTS] == list(INCIDENTS)
    assert not {incident.name for incident in INCIDENTS} & {problem.name for problem in problems()}


def test_each_incident_credits_a_report_of_its_own_and_the_manual_repeats_it(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/contributing/benchmark.md").read_text()
    assert len({incident.report for incident in INCIDENTS}) == len(INCIDENTS)
    assert [each.name for each in INCIDENTS if f"(https://github.com/{each.report})" not in manual] == []


@each(FAULTY)
def test_the_right_answer_matches_its_own_pattern_and_a_vague_one_does_not(incident):
    assert incident.repair
    assert incident.workload in map(name_of, manifests_of(incident))
    for blame in incident.answer:
        assert re.search(blame.mechanism, blame.what, re.IGNORECASE)
        assert not re.search(blame.mechanism, "its pods are not ready, and requests fail", re.IGNORECASE)


@each(INCIDENTS)
def test_no_manifest_hints_at_the_benchmark_or_holds_the_users(incident):
    manifests = manifests_of(incident)
    assert not re.search(r"\b(fault|bug|chaos|inject|bench|drill|users)", json.dumps(manifests), re.IGNORECASE)
    assert len(set(map(name_of, manifests))) == len(manifests)


def test_every_image_that_a_manifest_names_is_built():
    text = "".join(path.read_text() for path in [*MANIFESTS.rglob("*.yaml"), *MANIFESTS.parent.glob("*.py")])
    named = set(re.findall(rf"{images.REPOSITORY}/\w+:\d", text))
    assert named == {reference for server in images.SERVERS for reference in server.references}


def test_only_the_layout_with_a_jvm_needs_its_image():
    needing = [each.name for each in INCIDENTS if "java" in [s.name for s in servers_of(manifests_of(each))]]
    assert needing == ["jvm-heap-over-limit"]


def test_without_apt_the_suite_says_what_it_needs(monkeypatch):
    monkeypatch.setattr(debian, "available", lambda: False)
    with pytest.raises(InstallError, match="needs Debian"):
        images.build(images.SERVERS[0])


def test_an_image_keeps_links_drops_manuals_and_has_versioned_programs_on_its_path(tmp_path):
    for name in ("usr/lib/postgresql/15/bin/psql", "usr/share/doc/psql/README"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "lib").symlink_to("usr/lib")
    assert images.packaged_files(tmp_path) == {
        "lib": "usr/lib",
        "usr/lib/postgresql/15/bin/psql": tmp_path / "usr/lib/postgresql/15/bin/psql",
        "usr/local/bin/psql": "/usr/lib/postgresql/15/bin/psql",
    }


def test_a_lab_is_given_each_archive_once(tmp_path, monkeypatch):
    loaded = []
    monkeypatch.setattr(NativeProvider, "load", lambda provider, archive: loaded.append(archive.parent.name))
    lab = Lab("native", tmp_path, "", "", "", "", tmp_path)
    for name in ("nginx-1", "redis-1", "nginx-1", "nginx-2"):
        lab.load_images(tmp_path / name / "image.tar")
    assert loaded == ["nginx-1", "redis-1", "nginx-2"]


def tally_of(codes):
    tally = users.UserRequestCounts()
    for code in codes:
        tally.add(code, now=100)
    return tally


@pytest.mark.parametrize(
    ("codes", "now", "served"),
    [
        (["502", *["200"] * 10], 101, True),
        (["200"] * 9, 101, False),
        (["504", "200", "200", "200", "200"] * 4, 101, False),
        (["200"] * 20, 104, False),
    ],
    ids=["recovered", "too few", "one page in five fails", "requests hang"],
)
def test_the_users_are_served_only_if_their_last_two_visits_were(codes, now, served):
    assert tally_of(codes).all_served(now) is served


def test_a_bystander_spoils_the_metrics_and_not_what_the_judge_hears(monkeypatch):
    monkeypatch.setattr(users, "TALLY", users.UserRequestCounts())
    monkeypatch.setenv("SITE", "team")
    with ThreadingHTTPServer(("127.0.0.1", 0), users.UsersHandler) as server, requests.Session() as session:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        session.trust_env, url = False, f"http://127.0.0.1:{server.server_port}"
        session.post(f"{url}/traffic?share=1&errors=1&seed=1", timeout=10).raise_for_status()
        for _ in range(10):
            users.TALLY.add("200", now=float("inf"))
        metrics, latest = session.get(url, timeout=10).text, session.post(f"{url}/latest", timeout=10).json()
        server.shutdown()
    assert 'http_requests_total{site="team",code="failed"} 10' in metrics
    assert INCIDENTS[0].application.accepts(latest)
