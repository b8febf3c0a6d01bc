"""Probes, resources, variables and containers."""

from dataclasses import replace

import pytest

from pawl.agents.analysers.failing_path import broken_in
from pawl.agents.context import DiagnosisContext
from pawl.domain.diff import Change
from pawl.domain.plans import Write
from pawl.evidence.changes import restored
from pawl.evidence.history import OwnTransaction, OwnWork
from tests.support.cases import (
    FAILING,
    RESTART,
    assert_named_without_a_repair,
    causes_in,
    crashing,
    desk,
    repair,
    repairs,
    restores,
    unready,
)
from tests.support.objects import (
    LATELY,
    NOW,
    applied,
    container,
    evidence,
    pod_spec,
    ref,
    service,
    workload,
    written,
)

INDEX = service("index", (80, 7700))


def probe(path="/ok", port=7700, **more):
    return {"httpGet": {"path": path, "port": port}, **more}


def limited(**limits):
    return pod_spec(container(resources={"limits": limits}))


class TestProbes:
    @staticmethod
    def mended(says, **probes):
        [(action, _, params)] = repair(evidence(unready(pod_spec(container(ports={7700: None}, **probes)), says=says)))
        assert action == "k8s.probe_set"
        return params["probe"], params["spec"]

    def test_a_port_that_is_not_declared_becomes_the_one_that_is(self):
        says = {"Unhealthy": "Readiness probe failed: connection refused"}
        assert self.mended(says, readinessProbe=probe(port=1)) == ("readiness", probe())

    def test_an_unknown_path_becomes_that_of_the_other_probe(self):
        says = {"Unhealthy": "Readiness probe failed: HTTP probe failed with statuscode: 404"}
        assert self.mended(says, readinessProbe=probe("/redy"), livenessProbe=probe()) == ("readiness", probe())

    def test_an_eager_liveness_probe_is_made_to_wait(self):
        says = {"Killing": "Container main failed liveness probe, will be restarted"}
        which, spec = self.mended(says, livenessProbe=probe(periodSeconds=1, failureThreshold=1))
        assert (which, spec["initialDelaySeconds"]) == ("liveness", 60)

    def test_a_probe_that_truthfully_reports_a_sick_program_stays(self):
        spec = pod_spec(container(ports={7700: None}, readinessProbe=probe()))
        sick = unready(spec, says={"Unhealthy": "Readiness probe failed: HTTP probe failed with statuscode: 503"})
        assert_named_without_a_repair(evidence(sick), ref("Deployment", "index"))


class TestResources:
    def test_a_lowered_memory_limit_goes_back(self):
        killed = crashing(limited(memory="1Gi"), limited(memory="8Mi"), reason="OOMKilled")
        assert repair(evidence(killed)) == restores("containers[name=main].resources.limits.memory")

    def test_with_no_record_it_becomes_what_the_neighbours_have(self):
        found = evidence(crashing(limited(memory="8Mi"), reason="OOMKilled"), workload("desk", limited(memory="96Mi")))
        assert repair(found) == [("k8s.resources_set", "index", {"container": "main", "memory_limit": "96Mi"})]

    def test_a_setting_that_made_it_grow_comes_before_more_memory(self):
        history = [limited(memory="64Mi"), limited(memory="64Mi")]
        history[1]["containers"][0]["env"] = [{"name": "CACHE_ENTRIES", "value": "100000"}]
        found = evidence(crashing(*history, reason="OOMKilled"))
        assert repair(found) == restores("containers[name=main].env[name=CACHE_ENTRIES]")

    def test_a_tiny_cpu_limit_behind_timeouts_is_raised(self):
        logs = {"desk": "GET http://index:80/books: timed out"}
        found = evidence(desk(), workload("index", limited(cpu="20m")), INDEX, errors=0.5, logs=logs)
        assert repair(found) == [("k8s.resources_set", "index", {"container": "main", "cpu_limit": "500m"})]


class TestVariables:
    def test_another_workloads_value_is_not_borrowed(self):
        other = workload("desk", pod_spec(container(env={"KEEP_DAYS": "1"})))
        found = evidence(crashing(), other, logs={"index": "KeyError: 'KEEP_DAYS'"})
        assert_named_without_a_repair(found, ref("Deployment", "index"))

    def test_a_value_that_nothing_suggests_is_not_invented(self):
        found = evidence(crashing(), logs={"index": "fatal: SIGNING_SALT must be set"})
        assert_named_without_a_repair(found, ref("Deployment", "index"))


class TestContainers:
    def test_a_new_init_container_that_fails_goes_and_the_new_image_stays(self):
        later = pod_spec(container(image="images.test/app:2"), initContainers=[container("migrate")])
        assert repair(evidence(crashing(pod_spec(), later, which="migrate"))) == restores(
            "initContainers[name=migrate]"
        )

    def test_an_old_one_that_fails_now_stays(self):
        waiting = pod_spec(initContainers=[container("wait-for-db")])
        stuck = workload("index", pod_spec(), waiting, failing={"wait-for-db": "CrashLoopBackOff"})
        for pod in (obj for obj in stuck if obj["kind"] == "Pod"):
            pod["status"]["initContainerStatuses"][0]["lastState"] = {"terminated": {"exitCode": 1}}
        assert_named_without_a_repair(evidence(stuck), ref("Deployment", "index"))

    def test_a_sidecar_returns_to_the_port_that_it_declares(self):
        sidecar = container("stats", ports={9102: None}, env={"PORT": "7700"})
        clashing = crashing(pod_spec(container(ports={7700: None}, env={"PORT": "7700"}), sidecar), which="stats")
        found = evidence(clashing, logs={"index": "error: bind: address already in use"})
        assert repair(found) == [("k8s.env_set", "index", {"container": "stats", "name": "PORT", "value": "9102"})]

    @pytest.mark.parametrize("warm", [True, False])
    def test_another_workloads_command_is_replaced_only_by_one_on_record(self, warm):
        right, wrong = (pod_spec(container(command=["app", program])) for program in ("index", "mailer"))
        found = evidence(
            *(desk(), workload("index", wrong), workload("mailer", wrong), INDEX),
            errors=0.9,
            logs={"desk": "GET http://index:80/books failed: HTTP 404"},
            known_good=workload("index", right) if warm else None,
        )
        assert causes_in(found)[0].ref == ref("Deployment", "index")
        assert ("command" in causes_in(found)[0].summary) == warm
        assert repair(found) == (restores("containers[name=main].command", source="snapshot") if warm else None)


class TestChangedTemplates:
    @staticmethod
    def rolled(name, **env):
        return workload(name, pod_spec(), pod_spec(container(env=env)), changed=LATELY)

    def test_the_variable_that_the_logs_name_goes_back_alone(self):
        logs = FAILING | {"index": "error: PAGE_SIZE is out of range"}
        found = evidence(desk(), self.rolled("index", PAGE_SIZE="0", THEME="dark"), INDEX, errors=0.9, logs=logs)
        assert repair(found) == restores("containers[name=main].env[name=PAGE_SIZE]")

    def test_with_no_lead_the_changes_go_back_as_one_group(self):
        found = evidence(desk(), self.rolled("index", PAGE="0", THEME="dark"), INDEX, errors=0.9, logs=FAILING)
        page, theme = (f"containers[name=main].env[name={name}]" for name in ("PAGE", "THEME"))
        assert repairs(found) == [restores(page, theme)]

    @pytest.mark.parametrize("warm", [True, False])
    def test_a_rollout_after_the_onset_is_not_taken_back(self, warm):
        good, live, fix = (pod_spec(container(env={"POOL_SIZE": size})) for size in ("5", "0", "9"))
        objects = workload("index", good, live, fix, changed=NOW - 10)
        written(objects[0], "kubectl-set", NOW - 10, ("spec", "template"))
        logs = FAILING | {"index": "ValueError: POOL_SIZE is invalid"}
        known_good = workload("index", good) if warm else None
        assert repairs(evidence(desk(), objects, INDEX, errors=0.9, logs=logs, known_good=known_good)) == []

    @pytest.mark.parametrize(
        ("before", "after"),
        [
            (
                {"ports": {7700: "web"}, "readinessProbe": probe(port="web")},
                {"ports": {7700: "api"}, "readinessProbe": probe(port="api")},
            ),
            ({"args": ["-n=1"]}, {"args": ["-n=$(ROWS)"], "env": {"ROWS": "0"}}),
        ],
        ids=["a probe's port", "an argument's variable"],
    )
    def test_no_part_goes_back_without_what_refers_to_it(self, before, after):
        history = (pod_spec(container(**fields)) for fields in (before, after))
        objects = workload("index", *history, changed=LATELY)
        found = evidence(desk(), objects, INDEX, errors=0.9, logs=FAILING)
        plans, old = [p for p in repairs(found) if p != RESTART], objects[1]["spec"]["template"]
        assert plans
        for [(_, _, params)] in plans:
            mended = objects[0] | {"spec": {"template": restored(objects[0], old, params["fields"])}}
            assert not broken_in(DiagnosisContext(found, []), mended)

    def test_a_secret_is_named_when_its_digest_restarted_the_pods(self):
        reads = {"envFrom": [{"secretRef": {"name": name}} for name in ("mail", "db-login")]}
        history = [pod_spec(container(env={"STAKATER_DB_LOGIN_SECRET": digest}, **reads)) for digest in ("a1", "b2")]
        assert_named_without_a_repair(evidence(crashing(*history)), ref("Secret", "db-login"))

    def test_one_release_to_several_failing_workloads_is_taken_back_as_one(self):
        logs = FAILING | {"mailer": "error: cannot send"}
        both = [*self.rolled("index", MODE="x"), *self.rolled("mailer", MODE="x")]
        assert {name for _, name, _ in repair(evidence(desk(), both, INDEX, errors=0.9, logs=logs))} == {
            "index",
            "mailer",
        }

    def test_a_manifest_that_only_lacks_the_servers_defaults_is_no_difference(self):
        filled = container(terminationMessagePolicy="File", resources={"limits": {"cpu": "500m"}})
        broken = crashing(pod_spec(filled, restartPolicy="Always"))
        applied(broken[0], workload("index", {"containers": [container(resources={"limits": {"cpu": 0.5}})]})[0])
        assert_named_without_a_repair(evidence(broken), ref("Deployment", "index"))

    def test_a_repair_of_pawls_own_is_not_taken_for_the_fault(self):
        found = evidence(desk(), self.rolled("index", MODE="x"), INDEX, errors=0.9, logs=FAILING)
        path = ("spec", "template", "spec", "containers", "[name=main]", "env", "[name=MODE]")
        write = Write(
            verb="patch", target=ref("Deployment", "index"), changes=[Change(path=path, new={"name": "MODE"})]
        )
        assert repair(found)
        assert (
            repair(replace(found, own_work=OwnWork([OwnTransaction([write], LATELY, LATELY + 30, stands=True)])))
            == RESTART
        )


def test_a_credential_that_an_event_quotes_without_its_name_is_hidden():
    spec = pod_spec(container(ports={7700: None}, env={"DB_PASSWORD": "planted-7Qx"}, readinessProbe=probe(port=1)))
    causes = causes_in(evidence(unready(spec, says={"Unhealthy": "Readiness probe failed: tried planted-7Qx"})))
    assert "tried" in str(causes)
    assert "planted" not in str(causes)
