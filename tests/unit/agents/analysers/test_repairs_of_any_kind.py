"""Broken references and recorded changes in objects of any kind, and what a program's own words decide."""

from dataclasses import replace

import pytest

from pawl.agents.detection import detect
from pawl.agents.mitigation import next_plan
from pawl.domain.objects import Ref
from pawl.domain.plans import Basis, Cause
from pawl.domain.signals import Weights
from pawl.evidence.logs import LogPattern, Logs
from tests.support.cases import (
    FAILING,
    REFUSED,
    RESTART,
    assert_named_without_a_repair,
    causes_in,
    crashing,
    desk,
    index,
    repairs,
    restores,
    unready,
)
from tests.support.cases import repair as first_repair
from tests.support.kinds import claim, cronjob, ingress, job, rollout
from tests.support.objects import (
    LATELY,
    NOW,
    configmap,
    container,
    event,
    evidence,
    pod_spec,
    ref,
    resource,
    service,
    stamp,
    step,
    workload,
    written,
)

INDEX = [*index({7700: "api"}), service("index", (80, 7700))]
BACKEND = "spec.rules[0].http.paths[0].backend.service"
IN_CRONJOB = "spec.jobTemplate.spec.template.spec.containers[name=main]"


def repair(found):
    """The calls of the first plan, each of which its action has to accept."""
    calls = first_repair(found)
    for call in next_plan(causes_in(found), (), ()).calls if calls else ():
        assert step(found, call.action, call.target, **call.params).writes
    return calls


def patch(name, *edits):
    return ("k8s.patch", name, {"edits": [{"path": path, "value": value} for path, value in edits]})


def rerun(name):
    return ("k8s.job_rerun", name, {})


def saying(found, owner, text):
    said, key = LogPattern(Ref.of(owner), text, container="main"), (Ref.of(owner), "main")
    return replace(found, logs=Logs([*found.logs.log_patterns, said], last_lines={key: text}, telling={key: said}))


def reading(name, key):
    return pod_spec(
        container() | {"env": [{"name": "PAGE", "valueFrom": {"configMapKeyRef": {"name": name, "key": key}}}]}
    )


class TestBrokenReferences:
    def test_the_recorded_value_goes_back_and_an_innocent_edit_stays(self):
        edited = ingress("front", "gone")
        edited["spec"]["rules"][0]["host"] = "books.test"
        found = evidence(INDEX, edited, known_good=[*INDEX, ingress("front", "index")])
        assert repair(found) == [patch("front", (f"{BACKEND}.name", "index"))]

    def test_with_no_record_it_gets_the_one_name_that_it_could_mean(self):
        assert repair(evidence(INDEX, ingress("front", "indx"))) == [patch("front", (f"{BACKEND}.name", "index"))]

    @pytest.mark.parametrize("wanted", ["indx", "mailer"])
    def test_there_is_no_guess_among_several_or_at_another_name(self, wanted):
        found = evidence(INDEX, service("indax", (80, 7700), app="index"), ingress("front", wanted))
        assert_named_without_a_repair(found, ref("Ingress", "front"))
        assert f"{BACKEND}.name" in causes_in(found)[0].next_step

    def test_a_containers_port_becomes_the_services(self):
        found = evidence(INDEX, ingress("front", "index", 7700))
        assert repair(found) == [patch("front", (f"{BACKEND}.port.number", 80))]

    def test_a_deleted_target_comes_back_though_another_has_a_like_name(self):
        front, gone = ingress("front", "indx"), service("indx", (80, 7700), app="index")
        found = evidence(INDEX, front, known_good=[*INDEX, front, gone])
        assert repairs(found) == [[("k8s.recreate", "indx", {})]]

    def test_a_port_that_the_target_lost_comes_back_there(self):
        front = ingress("front", "index")
        found = evidence(INDEX[:-1], service("index", (81, 7700)), front, known_good=[*INDEX, front])
        assert [(action, name) for action, name, _ in repair(found)] == [("k8s.patch", "index")]

    def test_a_workloads_mistyped_key_is_corrected(self):
        stuck = unready(
            reading("tuning", "pagesize"), says={"Failed": "couldn't find key pagesize in ConfigMap x/tuning"}
        )
        field = "spec.template.spec.containers[name=main].env[name=PAGE].valueFrom.configMapKeyRef.key"
        assert repair(evidence(stuck, configmap("tuning", {"page_size": "9"}))) == [
            patch("index", (field, "page_size"))
        ]

    def test_and_an_innocent_rollout_beside_it_stays(self):
        history = [reading("tuning", "pagesize"), reading("tuning", "pagesize")]
        history[1]["containers"][0]["image"] = "images.test/app:2"
        stuck = unready(*history, says={"Failed": "couldn't find key pagesize in ConfigMap x/tuning"})
        assert repair(evidence(stuck, configmap("tuning", {"page_size": "9"})))[0][0] == "k8s.patch"

    def test_a_key_that_a_configmap_lost_comes_back(self):
        stuck = unready(reading("tuning", "page"), says={"Failed": "couldn't find key page in ConfigMap x/tuning"})
        found = evidence(stuck, configmap("tuning", {"pgae": "9"}), known_good=[configmap("tuning", {"page": "9"})])
        assert repair(found) == [
            ("k8s.configmap_flag_set", "tuning", {"key": "pgae", "value": None, "restart": False}),
            ("k8s.configmap_flag_set", "tuning", {"key": "page", "value": "9"}),
        ]

    def test_all_the_back_ends_of_an_ingress_are_mended_at_once(self):
        front = ingress("front", "indx")
        front["spec"]["rules"] += ingress("front", "index", 7700)["spec"]["rules"]
        assert [params["edits"][0]["value"] for _, _, params in repair(evidence(INDEX, front))] == ["index", 80]

    def test_a_claim_is_neither_guessed_nor_made_again_empty(self):
        spec = pod_spec(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "boks"}}])
        runs = cronjob("sweep", "Failed", spec=spec)
        for good in (None, [runs[0], claim("boks", "", "Bound")]):
            found = evidence(runs, claim("books", "", "Bound"), known_good=good)
            assert repair(saying(found, runs[0], 'persistentvolumeclaim "boks" not found')) is None

    def test_a_job_runs_again_with_the_correction(self):
        objects = job("import", "Failed", spec=pod_spec(container(env={"INDEX_URL": "http://indx:80/v1"})))
        [(action, _, params)] = repair(saying(evidence(objects, INDEX), objects[0], "lookup indx: no such host"))
        assert (action, params["edits"][0]["value"]) == ("k8s.job_rerun", "http://index:80/v1")


class TestRecordedChanges:
    @staticmethod
    def sweep(edited_at=NOW - 870, **env):
        runs = cronjob("sweep", "Complete", "Failed", spec=pod_spec(container(env=env)))
        runs[1]["spec"]["template"]["spec"] = pod_spec(container(env={"FORMAT": "csv", "THEME": "light"}))
        written(runs[0], "kubectl", edited_at, ("spec", "jobTemplate"))
        return runs

    def test_a_cronjob_gets_back_what_its_program_names_from_the_run_that_passed(self):
        runs = self.sweep(FORMAT="cvs", THEME="dark")
        found = saying(evidence(runs), runs[0], "error: unknown format 'cvs'")
        assert repair(found) == [patch("sweep", (f"{IN_CRONJOB}.env[name=FORMAT].value", "csv")), rerun("sweep")]
        [cause] = causes_in(found)
        assert cause.basis is Basis.CHANGE
        assert "unknown format 'cvs'" in str(cause.evidence)

    def test_changes_that_nothing_tells_apart_go_back_as_one(self):
        found = evidence(self.sweep(FORMAT="cvs", THEME="dark"))
        [[(_, _, params), again]] = repairs(found)
        assert ([edit["value"] for edit in params["edits"]], again) == (["csv", "light"], rerun("sweep"))
        assert any("may be innocent" in line for line in causes_in(found)[0].evidence)

    def test_an_edit_since_the_failed_run_may_be_the_fix_and_stays(self):
        assert repair(evidence(self.sweep(NOW - 10, FORMAT="tsv", THEME="light"))) is None

    def test_of_a_file_that_a_cronjob_reads_only_the_bad_line_goes_back(self):
        mounted = container(volumeMounts=[{"name": "v", "mountPath": "/etc/v"}])
        runs = cronjob(
            "sweep", "Failed", spec=pod_spec(mounted, volumes=[{"name": "v", "configMap": {"name": "conf"}}])
        )
        good, bad = (configmap("conf", {"a.ini": text}) for text in ("theme = a\nrows = 5\n", "theme = b\nrows = x\n"))
        found = saying(evidence(runs, bad, known_good=[runs[0], good]), runs[0], "error: rows is not a number")
        edit = {"key": "a.ini", "value": "theme = b\nrows = 5\n"}
        assert repair(found) == [("k8s.configmap_flag_set", "conf", edit), rerun("sweep")]

    def test_a_custom_resources_template_goes_back(self):
        good, bad = (pod_spec(container(env={"WORKERS": count})) for count in ("2", "two"))
        found = evidence(rollout("index", "crashing", spec=bad), known_good=rollout("index", "serving", spec=good))
        assert repair(found) == [
            patch("index", ("spec.template.spec.containers[name=main].env[name=WORKERS].value", "2"))
        ]

    @staticmethod
    def rights(*verbs):
        role = resource("Role", "reader", rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": [*verbs]}])
        subjects = [{"kind": "ServiceAccount", "name": "indexer"}]
        binding = resource("RoleBinding", "reader", roleRef={"kind": "Role", "name": "reader"}, subjects=subjects)
        return [*crashing(pod_spec(serviceAccountName="indexer")), resource("ServiceAccount", "indexer"), role, binding]

    DENIED = {"index": 'pods is forbidden: User "system:serviceaccount:library:indexer" cannot list resource "pods"'}

    def test_a_role_gets_back_the_verb_that_it_lost(self):
        found = evidence(self.rights("get"), logs=self.DENIED, known_good=self.rights("get", "list"))
        assert repair(found) == [patch("reader", ("rules[0].verbs", ["get", "list"]))]

    def test_a_deleted_binding_comes_back(self):
        found = evidence(self.rights("list")[:-1], logs=self.DENIED, known_good=self.rights("list"))
        assert repair(found) == [("k8s.create", "reader", {})]

    @pytest.mark.parametrize(("kind", "made"), [("Deployment", True), ("StatefulSet", False)])
    def test_a_deleted_workload_comes_back_unless_it_had_data(self, kind, made):
        good = [*desk(), *workload("index", kind=kind), INDEX[-1]]
        found = evidence(desk(), INDEX[-1], errors=0.9, logs=REFUSED, known_good=good)
        assert repair(found) == ([("k8s.create", "index", {})] if made else None)
        assert ref(kind, "index") in [each.ref for each in causes_in(found)]

    @pytest.mark.parametrize("warm", [True, False])
    def test_a_configmap_that_a_program_reads_through_the_api_is_missed(self, warm):
        runs = cronjob("sweep", "Failed")
        found = evidence(runs, known_good=[configmap("shelves", {"a": "1"})] if warm else None)
        found = saying(found, runs[0], 'error: configmaps "shelves" not found')
        assert causes_in(found)[0].ref == ref("ConfigMap", "shelves")
        assert repair(found) == ([("k8s.recreate", "shelves", {}), rerun("sweep")] if warm else None)

    def test_a_job_that_waits_for_its_account_is_not_run_a_second_time(self):
        sweep, run, _ = cronjob("sweep", "Failed", spec=pod_spec(serviceAccountName="sweeper"))
        run["status"] = {}
        refusal = event(run, "FailedCreate", 'serviceaccount "sweeper" not found') | {"lastTimestamp": stamp(NOW - 9)}
        found = evidence(sweep, run, refusal, known_good=[resource("ServiceAccount", "sweeper")])
        assert repair(found) == [("k8s.create", "sweeper", {})]
        assert [symptom.lag for symptom in detect(found, Weights()).symptoms] == [9]

    def test_a_scale_up_is_a_candidate(self):
        found = evidence(workload("index", replicas=9), errors=0.5, known_good=workload("index", replicas=2))
        assert repair(found) == [("k8s.scale", "index", {"replicas": 2})]

    def test_a_new_workload_on_the_path_is_named_and_stays(self):
        new = workload("crawler", pod_spec(container(env={"INDEX_URL": "http://index:80"})))
        new[0] = resource("Deployment", "crawler", created=LATELY, spec=new[0]["spec"], status=new[0]["status"])
        found = evidence(INDEX, new, errors=0.5, known_good=INDEX)
        assert_named_without_a_repair(found, ref("Deployment", "crawler"))

    def test_an_edit_of_a_service_whose_pods_crash_stays(self):
        edited = service("index", (80, 7700))
        edited["spec"]["sessionAffinity"] = "ClientIP"
        found = evidence(desk(), crashing(), edited, errors=0.9, logs=REFUSED, known_good=[INDEX[-1]])
        assert_named_without_a_repair(found, ref("Deployment", "index"))

    def test_a_change_off_the_failing_path_stays(self):
        moved = ingress("front", "index")
        moved["spec"]["rules"][0]["host"] = "books.test"
        found = evidence(INDEX, moved, job("import", "Failed"), known_good=[*INDEX, ingress("front", "index")])
        assert [each.ref for each in causes_in(found)] == [ref("Job", "import")]

    def test_a_bad_image_is_found_behind_a_harmless_rollout(self):
        history = [("1", "info"), ("2", "info"), ("2", "debug")]
        objects = crashing(
            *(pod_spec(container(image=f"images.test/app:{v}", env={"LOG_LEVEL": e})) for v, e in history)
        )
        for each in (obj for obj in objects if obj["kind"] == "ReplicaSet" and obj["metadata"]["name"] == "index-r2"):
            each["metadata"]["creationTimestamp"] = resource("Pod", "x", created=LATELY)["metadata"][
                "creationTimestamp"
            ]
        assert repair(evidence(objects)) == [
            ("k8s.image_set", "index", {"container": "main", "image": "images.test/app:1"})
        ]


class TestOwnWords:
    @pytest.mark.parametrize(
        ("said", "blames_the_probe"),
        [("error: cannot open /data/catalog.db", False), ('error: open() "/srv/ready" failed', True)],
    )
    def test_a_probe_is_a_symptom_where_the_program_says_what_it_lacks(self, said, blames_the_probe):
        probes = {
            name: {"httpGet": {"path": f"/{path}", "port": 80}}
            for name, path in [("readinessProbe", "ready"), ("livenessProbe", "live")]
        }
        failed = {"Unhealthy": "Readiness probe failed: HTTP probe failed with statuscode: 404"}
        found = evidence(unready(pod_spec(container(**probes)), says=failed), logs={"index": said})
        first = causes_in(found)[0]
        assert ("asks for the path" in first.summary, bool(repair(found))) == (blames_the_probe, blames_the_probe)
        assert any(said in line for line in first.evidence)

    def test_a_caller_that_logs_statuses_ranks_below_the_server_that_says_why(self):
        def rolled(name, **env):
            return workload(
                name, pod_spec(container(env=env)), pod_spec(container(env=env | {"X": name})), changed=LATELY
            )

        logs = {"desk": '"GET /loans HTTP/1.1" 500 12', "index": "error: lookup failed"}
        found = evidence(rolled("desk", INDEX_URL="http://index:80"), rolled("index"), INDEX[-1], errors=0.5, logs=logs)
        assert repair(found) == restores("containers[name=main].env[name=X]")

    @pytest.mark.parametrize(("kind", "restarted"), [("Deployment", True), ("StatefulSet", False)])
    def test_ready_pods_that_fail_with_nothing_changed_are_restarted_unless_they_have_data(self, kind, restarted):
        found = evidence(desk(), workload("index", kind=kind), INDEX[-1], errors=0.9, logs=FAILING)
        assert repairs(found) == ([RESTART] if restarted else [])


def test_a_cause_that_was_stored_without_a_basis_opens():
    stored = {"kind": "Service", "namespace": "library", "name": "index", "summary": "x", "confidence": 0.5}
    assert Cause.model_validate(stored).basis_in_words == ""
    assert Cause.model_validate(stored | {"by_model": True}).basis_in_words == "the model's opinion"
