"""Which edits of an object go back first, and which stay. These look at the one analyser, without the ranking."""

import math
from copy import deepcopy
from dataclasses import replace

import pytest

from pawl.agents.analysers.recorded_changes import analyse_recorded_changes
from pawl.agents.analysers.suspects import records_of
from pawl.agents.context import DiagnosisContext
from pawl.agents.detection import detect
from pawl.domain.objects import Ref
from pawl.domain.plans import Write
from pawl.domain.signals import Weights
from pawl.evidence.history import History, OwnTransaction, OwnWork, OwnWrite, Version, as_stored
from pawl.evidence.logs import LogPattern, Logs
from tests.support.cases import FAILING, REFUSED, crashing, desk, repair, unready, unschedulable
from tests.support.kinds import cronjob, ingress
from tests.support.objects import (
    LATELY,
    NOW,
    ONSET,
    configmap,
    container,
    event,
    evidence,
    pod_spec,
    ref,
    resource,
    service,
    slo,
    stamp,
    step,
    workload,
    written,
)

INDEX = service("index", (80, 7700))
MOUNTED = {"volumeMounts": [{"name": "v", "mountPath": "/etc/v"}]}


def candidates(found):
    return list(analyse_recorded_changes(DiagnosisContext(found, detect(found, Weights()).symptoms)))


def first_calls(found):
    [candidate] = candidates(found)
    return candidate.repairs[0][1:]


def taken_back(found):
    """The last steps of the fields that the first repair writes, as its actions work them out."""
    writes = [step(found, call.action, call.target, **call.params).writes[0] for call in first_calls(found)]
    return [change.path[-1] for write in writes for change in write.changes]


def mounting(name, **more):
    return pod_spec(container(**MOUNTED), volumes=[{"name": "v", "configMap": {"name": name}}], **more)


def limits(**amounts):
    return {"resources": {"limits": amounts}}


class TestTemplates:
    @pytest.mark.parametrize(
        ("before", "after"),
        [
            (limits(memory="512Mi"), limits(memory="1Gi")),
            (limits(cpu="500m"), limits(cpu="1")),
            ({"livenessProbe": {"timeoutSeconds": 2}}, {"livenessProbe": {"timeoutSeconds": 30}}),
            ({}, {"env": {"OWNER": "lending"}}),
            ({"env": {"RETRIES": "3"}}, {"env": {"RETRIES": "5"}}),
            ({"env": {"VERBOSITY": "info"}}, {"env": {"VERBOSITY": "debug"}}),
        ],
    )
    def test_an_edit_that_seldom_harms_stays_beside_one_that_does(self, before, after):
        history = pod_spec(container(workingDir="/a", **before)), pod_spec(container(workingDir="/b", **after))
        assert taken_back(evidence(crashing(*history))) == ["workingDir"]

    def test_but_not_if_the_program_names_it(self):
        history = pod_spec(container(workingDir="/a")), pod_spec(container(workingDir="/b", env={"TLS_MODE": "on"}))
        assert taken_back(evidence(crashing(*history), logs={"index": "fatal: bad TLS_MODE"})) == ["[name=TLS_MODE]"]

    @pytest.mark.parametrize("added_to", ["the container", "a later ConfigMap"])
    def test_nor_if_it_shadows_another_variable(self, added_to):
        reads, added = {"envFrom": [{"configMapRef": {"name": each}} for each in "ab"]}, {"MODE": "x", "OWNER": "y"}
        shared, history = configmap("a", {"MODE": "fast"}), [pod_spec(container(**reads))]
        history += [pod_spec(container(env=added, **reads))] * (added_to == "the container")
        later = configmap("b", {"PAGE": "1"} | (added if added_to != "the container" else {}))
        found = evidence(crashing(*history), shared, later, known_good=[shared, configmap("b", {"PAGE": "1"})])
        [candidate] = candidates(found)
        assert ("MODE" in candidate.summary, "OWNER" in candidate.summary) == (True, False)
        assert not candidate.seldom_harmful

    def test_only_what_bears_on_placement_keeps_a_pod_from_being_scheduled(self):
        history = (pod_spec(container(workingDir=f"/{zone}"), nodeSelector={"zone": zone}) for zone in "ab")
        assert taken_back(evidence(unschedulable("no match", *history))) == ["zone"]

    def test_the_probe_that_fails_goes_back_alone(self):
        history = (pod_spec(container(workingDir=p, readinessProbe={"httpGet": {"path": p}})) for p in ("/a", "/b"))
        assert taken_back(evidence(unready(*history, says={"Unhealthy": "Readiness probe failed: 404"}))) == ["path"]

    @pytest.mark.parametrize(("third_at", "blamed"), [(ONSET + 20, "workingDir"), (ONSET - 5, "image")])
    def test_the_release_with_which_the_failure_began_goes_back(self, third_at, blamed):
        fields = [("/a", "app:1"), ("/b", "app:1"), ("/b", "app:2")]
        history = [pod_spec(container(image=image, workingDir=path)) for path, image in fields]
        objects = workload("index", *history, changed=third_at)
        objects[2]["metadata"]["creationTimestamp"] = stamp(LATELY)
        found = evidence(desk(), objects, INDEX, errors=0.9, logs=FAILING, known_good=workload("index", history[0]))
        assert taken_back(found) == [blamed]

    def test_a_value_with_which_old_pods_still_serve_stays(self):
        history = [pod_spec(container(image=i, workingDir=p)) for p, i in [("/a", "1"), ("/b", "1"), ("/b", "2")]]
        stuck = workload("index", *history, changed=LATELY, old_pods=1, failing={"main": "CrashLoopBackOff"})
        [candidate] = candidates(evidence(stuck, known_good=workload("index", history[0])))
        assert [call.action for repair in candidate.repairs for call in repair[1:]] == ["k8s.image_set"]

    def test_a_generated_configmap_that_was_pruned_comes_back_with_its_name(self):
        good = [*workload("index", mounting("conf-1"), replicas=1), configmap("conf-1", {"a": "1"})]
        found = evidence(
            crashing(mounting("conf-1"), mounting("conf-2")), configmap("conf-2", {"a": "2"}), known_good=good
        )
        [candidate] = [each for each in candidates(found) if each.ref.kind == "Deployment"]
        assert [call.action for call in candidate.repairs[0][1:]] == ["k8s.recreate", "k8s.template_restore"]

    def test_what_a_repair_has_left_of_a_release_is_no_further_cause(self):
        found = evidence(crashing(pod_spec(), pod_spec(container(env={"OWNER": "lending"}))))
        repairing = OwnTransaction([Write(verb="patch", target=ref("Deployment", "index"))], NOW - 5, math.inf, True)
        assert [each.seldom_harmful for each in candidates(found)] == [True]
        assert candidates(replace(found, own_work=OwnWork([repairing]))) == []


class TestTwoMistakesThatStopTheSamePods:
    CONF, STORE = ref("ConfigMap", "conf"), ref("Service", "store")

    def broken(self, says):
        """A line of the crashing program's file was dropped, and the Service that it calls was deleted."""
        spec = mounting("conf")
        spec["containers"][0]["env"] = [{"name": "STORE_URL", "value": "http://store:80"}]
        conf = configmap("conf", {"a.conf": "root /srv\nworkers 2\n"})
        written(conf, "helm", LATELY, ("data", "a.conf"))
        good = [configmap("conf", {"a.conf": "listen 80\nroot /srv\nworkers 2\n"}), service("store", (80, 80))]
        return evidence(crashing(spec), conf, logs={"index": says}, known_good=good)

    def first_targets(self, found):
        return {each.ref: [call.target for call in each.repairs[0][1:]] for each in candidates(found)}

    def test_both_go_back_together_if_the_failure_names_both(self):
        found = self.broken("fatal: cannot resolve store, and no listen directive")
        both = [self.STORE, self.CONF]
        assert self.first_targets(found) == {self.STORE: both, self.CONF: both}
        assert [action for action, *_ in repair(found)] == ["k8s.recreate", "k8s.configmap_flag_set"]

    def test_an_edit_that_nothing_points_to_stays(self):
        found = self.broken("fatal: cannot resolve store")
        assert self.first_targets(found) == {self.STORE: [self.STORE], self.CONF: [self.CONF]}

    def test_a_deletion_is_still_a_cause_after_its_repair_was_undone(self):
        found = self.broken("fatal: cannot resolve store")
        undone = OwnWrite("txn", Write(verb="create", target=self.STORE), NOW + 1, NOW + 2)
        found = replace(found, history=replace(found.history, own_writes=[undone]))
        assert self.first_targets(found)[self.STORE] == [self.STORE]


class TestFiles:
    GOOD = "listen 80\nidle_timeout 5s\nroot /srv\n"

    def edited(self, text, at=LATELY, pods_since=NOW - 3600, says=FAILING, **labels):
        conf = configmap("conf", {"a.conf": text})
        conf["metadata"]["labels"] = labels
        written(conf, "helm", at, ("data", "a.conf"), *(("metadata", "labels", key) for key in labels))
        reader, good = workload("index", mounting("conf"), changed=pods_since), configmap("conf", {"a.conf": self.GOOD})
        return evidence(desk(), reader, INDEX, conf, errors=0.9, logs=says, known_good=[good])

    def test_a_dropped_line_returns_though_the_log_speaks_of_a_timeout_that_was_raised(self):
        found = self.edited("idle_timeout 9s\n# note\nroot /srv\n", says={"index": "error: idle timeout at line 1"})
        assert first_calls(found)[0].params["value"] == "listen 80\nidle_timeout 9s\n# note\nroot /srv\n"

    def test_a_comment_is_a_suspect_only_where_the_program_complains_of_the_file(self):
        commented = f"# note\n{self.GOOD}"
        assert candidates(self.edited(commented)) == []
        [call] = first_calls(self.edited(commented, says={"index": "error: cannot parse /etc/v/a.conf"}))
        assert call.params["value"] == self.GOOD

    @pytest.mark.parametrize(("pods_since", "restart"), [(LATELY + 1, True), (NOW - 3600, None)])
    def test_readers_restart_if_they_started_with_the_bad_file(self, pods_since, restart):
        [call] = first_calls(self.edited(self.GOOD.replace("80", "8"), pods_since=pods_since))
        assert call.params.get("restart") is restart

    def test_a_later_write_of_a_label_does_not_make_the_edit_a_late_one(self):
        bad = self.GOOD.replace("80", "8")
        assert candidates(self.edited(bad, at=NOW - 5)) == []
        assert first_calls(self.edited(bad, at=NOW - 5, team="lending"))[0].params["value"] == self.GOOD


def test_a_renamed_service_is_one_cause_and_comes_back_under_its_old_name():
    renamed = resource("Service", "indx", created=LATELY, spec=INDEX["spec"])
    found = evidence(desk(), workload("index"), renamed, errors=0.9, logs=REFUSED, known_good=[INDEX])
    [candidate] = [each for each in candidates(found) if each.ref.kind == "Service"]
    assert candidate.summary == "service/index is missing: it was renamed to indx"
    assert [(call.action, call.target.name) for call in candidate.repairs[0][1:]] == [("k8s.recreate", "index")]


def test_a_failed_cronjob_runs_again_once_its_binding_names_its_account():
    runs = cronjob("sweep", "Failed", spec=pod_spec(serviceAccountName="sweeper"))
    subjects = [{"kind": "ServiceAccount", "name": "sweeper"}]
    good = resource("RoleBinding", "reader", roleRef={"kind": "Role", "name": "reader"}, subjects=subjects)
    bad = deepcopy(good)
    bad["subjects"][0]["name"] = "sweper"
    found = evidence(runs, bad, resource("ServiceAccount", "sweeper"), resource("Role", "reader"), known_good=[good])
    found = replace(found, logs=Logs([LogPattern(Ref.of(runs[0]), "error: pods is forbidden")]))
    assert [(call.action, call.target.name) for call in first_calls(found)] == [
        ("k8s.patch", "reader"),
        ("k8s.job_rerun", "sweep"),
    ]


def test_a_route_is_on_the_path_of_requests_that_a_client_sends_through_its_controller():
    good, moved = ingress("front", "index"), ingress("front", "index")
    moved["spec"]["rules"][0]["http"]["paths"][0]["path"] = "/boks"
    moved["metadata"]["annotations"] = {"owner": "lending"}
    symptom = slo(0.9, subject=ref("Deployment", "client"), counts_requests=True)
    found = evidence(workload("client"), workload("index"), INDEX, moved, readings=[symptom], known_good=[good])
    assert [edit["path"] for edit in first_calls(found)[0].params["edits"]] == ["spec.rules[0].http.paths[0].path"]


@pytest.mark.parametrize(("undone_at", "is_a_record"), [(None, True), (NOW - 10, False)])
def test_a_value_that_pawl_tried_and_undid_is_no_record(undone_at, is_a_record):
    present, tried = (configmap("settings", {"timeout": value}) for value in ("3s", "30s"))
    target = Ref.of(present)
    versions = [Version(target, 1, as_stored(tried), NOW - 20), Version(target, 2, as_stored(present), NOW)]
    attempts = [OwnWrite("txn", Write(verb="patch", target=target), NOW - 30, undone_at)] if undone_at else []
    found = replace(evidence(present), history=History({target: versions}, NOW, attempts))
    records = records_of(DiagnosisContext(found, []), present)
    assert any(each.obj["data"] == tried["data"] for each in records) is is_a_record


@pytest.mark.parametrize(("limit", "is_suspect"), [("256m", True), ("512Mi", False)])
def test_only_a_lower_memory_limit_can_keep_a_volume_from_being_mounted(limit, is_suspect):
    specs = [pod_spec(container(resources={"limits": {"memory": each}})) for each in ("256Mi", limit)]
    index = workload("index", *specs, failing={"main": "ContainerCreating"}, old_pods=2, changed=NOW - 120)
    warning = event(index[-1], "FailedMount", "MountVolume.SetUp failed") | {"type": "Warning"}
    assert bool(candidates(evidence(index, warning))) is is_suspect
