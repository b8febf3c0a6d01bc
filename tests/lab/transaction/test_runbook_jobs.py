"""Runbooks as real Jobs. The site and its Jobs share a directory, which stands for the inside of an application."""

import time

import pytest

from pawl.drills.lab import wait_until
from pawl.drills.lab.images import SHOP
from pawl.evidence.pods import is_serving
from tests.support import apps

NEEDS_ITS_INDEX = '[ -f /tmp/index ] && exec python -m http.server 7000 -d /tmp; echo "the index is stale"; exit 1'


def sharing(namespace):
    volume = {"name": "data", "hostPath": {"path": f"/tmp/{namespace}", "type": "DirectoryOrCreate"}}
    pod = {"volumes": [volume], "securityContext": {"runAsUser": 0}}
    return {"pod": pod, "volumeMounts": [{"name": "data", "mountPath": "/tmp"}]}


def declare(pawl, forward, inverse, pod=None, image=SHOP, **more):
    shared = sharing(pawl.namespace)
    container = {"name": "admin", "image": image, "workingDir": "/tmp", "volumeMounts": shared["volumeMounts"]}
    runbook = {
        "name": "reindex",
        "namespace": pawl.namespace,
        "summary": "build the index again",
        "target": "deployment/site",
        "symptom": {"log": "index is stale"},
        "template": {"spec": {"containers": [container], **shared["pod"], **(pod or {})}},
        "forward": ["sh", "-ec", forward],
        "inverse": ["sh", "-ec", inverse],
        "takes_effect_in": 1,
    }
    pawl.config["runbooks"] = [runbook | more]


def files(lab, pawl):
    return lab.kubectl("exec", "-n", pawl.namespace, "deployment/site", "--", "ls", "/tmp").split()


def by_hand(pawl):
    return pawl.start_act("k8s.runbook", "deployment/site", "name=reindex")


@pytest.fixture
def site(lab, pawl):
    apps.deploy(lab, pawl.namespace, apps.workload(**sharing(pawl.namespace)), apps.service())


def test_its_symptom_leads_to_it_and_a_measured_cure_is_kept(lab, pawl):
    stale = apps.workload(command=["sh", "-c", NEEDS_ITS_INDEX], **sharing(pawl.namespace))
    apps.apply(lab, pawl.namespace, stale, apps.service())
    apps.await_waiting(lab, pawl.namespace, "CrashLoopBackOff")
    declare(pawl, "touch index", "rm -f index", takes_effect_in=60)
    done = pawl.run()
    assert (done.json["outcome"], done.endings) == ("resolved", [("recovered", "committed")])
    apps.await_answer(lab, pawl.namespace)


@pytest.mark.thorough
def test_a_recovery_that_outlives_its_undone_runbook_is_not_called_a_cure(lab, pawl):
    stale = apps.workload(command=["sh", "-c", NEEDS_ITS_INDEX], **sharing(pawl.namespace))
    apps.apply(lab, pawl.namespace, stale, apps.service())
    apps.await_waiting(lab, pawl.namespace, "CrashLoopBackOff")
    declare(pawl, "true", "touch index; until [ -f go ]; do sleep 0.1; done; rm index", timeout=120)
    running = pawl.start_run()
    wait_until(lambda: all(is_serving(pod, time.time()) for pod in apps.pods(lab, pawl.namespace)), "the site to serve")
    lab.kubectl("exec", "-n", pawl.namespace, "deployment/site", "--", "touch", "/tmp/go")
    report = running.wait().json
    assert (report["outcome"], "may return" in report["reason"], files(lab, pawl)) == ("escalated", True, ["go"])


@pytest.mark.parametrize(
    ("ending", "told"), [("true", ""), pytest.param("exit 7", "exit code 7", marks=pytest.mark.thorough)]
)
def test_a_step_that_does_not_help_is_taken_back_by_its_inverse(lab, pawl, site, ending, told):
    declare(pawl, f'touch "$PAWL_RUN_ID"; {ending}', 'mv "$PAWL_RUN_ID" undone')
    [attempt] = by_hand(pawl).wait().json["attempts"]
    assert (attempt["state"], told in attempt["reason"], files(lab, pawl)) == ("undone", True, ["undone"])


@pytest.mark.thorough
def test_after_a_crash_the_inverse_runs_once_and_only_when_the_forward_step_has_ended(lab, pawl, site):
    declare(pawl, "touch began; until [ -f go ]; do sleep 0.1; done; touch done", "rm began go done; mktemp -p .")
    first = by_hand(pawl)
    wait_until(lambda: files(lab, pawl) == ["began"], "the forward step to begin")
    first.popen.kill()
    recovery = pawl.start("recover").until_it_says("waiting for job/")
    lab.kubectl("exec", "-n", pawl.namespace, "deployment/site", "--", "touch", "/tmp/go")
    assert (recovery.wait().status, [name[:4] for name in files(lab, pawl)]) == (0, ["tmp."])
    assert pawl.sql("SELECT state FROM journal") == [{"state": "undone"}]


@pytest.mark.thorough
def test_a_failed_inverse_stops_all_writes(pawl, site):
    declare(pawl, "true", "exit 3")
    assert by_hand(pawl).wait().endings == [("unchanged", "undo_failed")]
    assert [state for _, state in pawl.act("k8s.scale", "deployment/site", "replicas=2").endings] == ["not_applied"]


@pytest.mark.thorough
@pytest.mark.parametrize("obstacle", [{"image": apps.MISSING_IMAGE}, {"pod": {"nodeSelector": {"disk": "none"}}}])
def test_a_job_that_never_started_needs_no_inverse(pawl, site, obstacle):
    declare(pawl, "true", "true", timeout=3, **obstacle)
    assert [state for _, state in by_hand(pawl).wait().endings] == ["not_applied"]
