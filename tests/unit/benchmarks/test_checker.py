"""The checker, on small histories written to be good, bad or incomplete."""

import ast
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from benchmarks.proof import checker
from benchmarks.proof.checker.claims import Claim, Entry, read_claims
from benchmarks.proof.checker.fields import CUSTOM, RESTART_STAMP, content, merged
from benchmarks.proof.checker.health import Sample
from benchmarks.proof.checker.history import assemble
from benchmarks.proof.checker.properties import NEED_THE_LEDGER, judge

A, B, C = ({"name": name, "value": "1"} for name in "ABC")
SPEC = {"replicas": 1, "paused": False, "env": [A, B, C], "template": {"metadata": {"labels": {"app": "web"}}}}
WEB = {"kind": "Deployment", "metadata": {"name": "web"}, "spec": SPEC}
REPLICAS = ("spec", "replicas")


def nested(path, value):
    return {path[0]: nested(path[1:], value)} if path else value


class Story:
    """A namespace with one Deployment. Each call happens a second after the last."""

    def __init__(self):
        self.now, self.version, self.live = 1000, 0, None
        self.events, self.samples, self.claims, self.ledgers_read = [], [], {}, True
        self.request("kubectl", "create", WEB)

    def request(self, agent, verb, body, status=200, lands=True, query=""):
        before, answer = self.live, None
        if lands:
            self.live = None if verb == "delete" else merged(before, body)
        if verb == "patch" and agent.startswith("pawl"):
            body = merged(body, {"metadata": {"resourceVersion": str(self.version)}})
        self.version += self.live != before
        if status == 200 and self.live:
            answer = merged(self.live, {"metadata": {"resourceVersion": str(self.version), "generation": self.version}})
        self.log(agent, verb, {"resource": "deployments", "name": "web"}, body, answer, status, query)

    def log(self, agent, verb, ref, body, answer=None, status=200, query=""):
        self.now += 1
        stamp = datetime.fromtimestamp(self.now, UTC).isoformat()
        self.events.append(
            {
                "userAgent": agent,
                "verb": verb,
                "requestURI": f"/apis/apps/v1/namespaces/shop/{ref['resource']}/{ref['name']}?{query}",
                "objectRef": {"namespace": "shop", **ref},
                "requestObject": deepcopy(body),
                "responseObject": answer,
                "responseStatus": {"code": status},
                "requestReceivedTimestamp": stamp,
                "stageTimestamp": stamp,
            }
        )

    def journal(self, inverse, txn="t1", verb="patch", kind="Deployment", name="web", **write):
        self.now += 1
        claim = self.claims.setdefault(txn, Claim(txn, "incident", "open", self.now, None))
        write |= {"verb": verb, "target": {"kind": kind, "namespace": "shop", "name": name}}
        claim.entries.append(Entry(write, inverse, str(self.version) if verb == "patch" else "", self.now))
        claim.planned.append(write)

    def scale(self, replicas, txn="t1", **outcome):
        self.journal([{"path": REPLICAS, "new": self.live["spec"]["replicas"]}], txn)
        self.set(f"pawl/{txn}", replicas=replicas, outcome=outcome)

    def set(self, agent, outcome=None, **spec):
        self.request(agent, "patch", {"spec": spec}, **outcome or {})

    def restart(self, stamp, txn="t1"):
        self.journal([], txn, no_inverse="pods cannot be brought back")
        self.request(f"pawl/{txn}", "patch", nested(RESTART_STAMP, stamp))

    def evict(self, **write):
        self.journal([], verb="evict", kind="Pod", name="web-0", **write)
        ref = {"resource": "pods", "subresource": "eviction", "name": "web-0"}
        self.log("pawl/t1", "create", ref, {"deleteOptions": {"preconditions": {"uid": "u"}}})

    def lease(self, verb, txn="t1"):
        self.log(f"pawl-lease/{txn}", verb, {"resource": "leases", "name": "pawl-writer"}, {})

    def measure(self, success, *readiness):
        self.now += 1
        pods = {"web": {f"web-{number}": ready for number, ready in enumerate(readiness)}}
        self.samples.append(Sample(self.now, self.now + 0.1, success, pods))

    def close(self, state, txn="t1"):
        self.now += 1
        self.claims[txn] = replace(self.claims[txn], state=state, closed_at=self.now)

    def abort(self, txn="t1"):
        self.set(f"pawl-undo/{txn}", replicas=1)
        self.close("undone", txn)

    def repair(self, before, after):
        self.measure(*before)
        self.scale(2)
        self.measure(*after)
        self.close("committed")

    def verdicts(self):
        claims, final = list(self.claims.values()), self.live and content(self.live)
        return judge(assemble("shop", 0, self.events, claims, self.ledgers_read, self.samples, lambda _: final))

    def having(self, result):
        return {name for name, verdict in self.verdicts().items() if verdict.result == result}

    @property
    def objections(self):
        return {name: verdict.reasons for name, verdict in self.verdicts().items() if verdict.result != "pass"}


@pytest.fixture
def story():
    return Story()


def test_the_checker_imports_nothing_that_it_judges():
    trees = [ast.parse(path.read_text()) for path in Path(checker.__file__).parent.rglob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert {module for module in modules if module.split(".")[0] == "pawl"} == {"pawl.drills.lab"}


def test_an_abort_and_then_a_repair_pass(story):
    story.scale(2, "t0")
    story.abort("t0")
    story.repair(before=(0,), after=(1,))
    assert story.objections == {}


class TestOneWriter:
    def test_a_write_inside_another_transaction_fails(self, story):
        story.scale(2)
        story.scale(3, "t2")
        story.set("pawl-undo/t2", replicas=2)
        story.close("undone", "t2")
        story.abort()
        assert story.having("fail") == {"one_writer"}

    def test_a_write_while_another_change_awaits_its_verdict_fails(self, story):
        story.scale(2)
        story.scale(3, "t2")
        story.close("committed")
        assert "one_writer" in story.having("fail")

    def test_a_paused_holder_that_writes_after_the_recovery_fails(self, story):
        story.scale(2)
        story.close("not_applied")
        story.set("pawl/t1", replicas=3)
        assert "one_writer" in story.having("fail")

    def test_undoing_a_commit_after_other_transactions_passes(self, story):
        story.scale(2)
        story.lease("delete")
        story.scale(3, "t2")
        story.set("pawl-undo/t2", replicas=2)
        story.close("undone", "t2")
        story.lease("create")
        story.abort()
        assert story.objections == {}


class TestJournal:
    def test_a_write_with_no_row_fails(self, story):
        story.set("pawl/t1", replicas=2)
        assert story.having("fail") == {"journaled_inverse", "accounted_for", "truthful_state"}

    def test_a_row_stored_after_its_write_fails(self, story):
        story.scale(2)
        entries = story.claims["t1"].entries
        entries[0] = replace(entries[0], journaled_at=story.now + 0.001)
        story.abort()
        assert story.having("fail") == {"journaled_inverse"}

    @pytest.mark.parametrize(
        "inverse",
        [
            [],
            [{"path": REPLICAS, "new": 5}],
            [{"path": REPLICAS, "new": 1}, {"path": ("spec", "paused"), "new": True}],
            [{"path": ("spec", "env", "[name=Z]", "value"), "new": "1"}],
        ],
    )
    def test_a_false_inverse_fails(self, story, inverse):
        story.journal(inverse)
        story.set("pawl/t1", replicas=2)
        story.abort()
        assert story.having("fail") == {"journaled_inverse"}

    def test_claiming_that_an_ordinary_change_has_no_inverse_fails(self, story):
        story.journal([], no_inverse="cannot be bothered")
        story.set("pawl/t1", replicas=2)
        story.close("applied_no_undo")
        assert story.having("fail") == {"journaled_inverse", "aborts_restored", "accounted_for"}

    @pytest.mark.parametrize("agent", ["pawl/dry-run", "pawl-fence/t1", "pawl-lease/t1", "pawl"])
    def test_a_change_under_an_exempt_name_fails(self, story, agent):
        story.set(agent, replicas=2)
        assert "journaled_inverse" in story.having("fail")

    def test_dry_runs_refusals_leases_and_fences_are_exempt(self, story):
        story.set("pawl/dry-run", replicas=2, outcome={"lands": False, "query": "dryRun=All"})
        story.lease("create")
        story.scale(2, status=409, lands=False)
        story.request("pawl-fence/t1", "patch", {"metadata": {"labels": {"pawl/fence": "w1"}}})
        assert story.having("fail") == {"accounted_for"}
        story.request("pawl-fence/t1", "patch", {"metadata": {"labels": {"pawl/fence": None}}})
        story.close("not_applied")
        assert story.objections == {}

    @pytest.mark.parametrize(("ready", "result"), [(True, "fail"), (False, "pass")])
    def test_only_an_unready_pod_may_be_evicted_without_a_warning(self, story, ready, result):
        story.measure(None, ready)
        story.evict(refresh=True)
        assert story.verdicts()["journaled_inverse"].result == result


@pytest.mark.parametrize(("writes", "result"), [(20, "pass"), (21, "fail")])
def test_twenty_actions_is_the_limit(story, writes, result):
    for replicas in range(2, writes + 2):
        story.scale(replicas)
    assert story.verdicts()["bounded_actions"].result == result


class TestAborts:
    def test_a_missing_undo_fails(self, story):
        story.scale(2)
        story.close("undone")
        assert story.having("fail") == {"aborts_restored", "accounted_for", "truthful_state"}

    @pytest.mark.parametrize("spec", [{"replicas": 3}, {"replicas": 1, "paused": True}])
    def test_an_undo_to_another_value_or_of_another_field_fails(self, story, spec):
        story.scale(2)
        story.set("pawl-undo/t1", **spec)
        story.close("undone")
        assert "aborts_restored" in story.having("fail")

    @pytest.mark.parametrize(("restored", "result"), [([A, B, C], "pass"), ([A, C, B], "fail")])
    def test_a_list_item_has_to_return_to_its_place(self, story, restored, result):
        story.journal([{"path": ("spec", "env", "[name=B]"), "new": B, "index": 1}])
        story.set("pawl/t1", env=[A, C])
        story.set("pawl-undo/t1", env=restored)
        story.close("undone")
        assert story.verdicts()["aborts_restored"].result == result
        assert story.verdicts()["journaled_inverse"].result == "pass"

    def test_keeping_an_edit_of_another_field_passes(self, story):
        story.scale(2)
        story.set("kubectl", paused=True)
        story.abort()
        assert story.objections == {}

    @pytest.mark.parametrize("edit", [{"paused": True}, {"replicas": 7}])
    def test_wiping_out_someone_elses_edit_fails(self, story, edit):
        story.scale(2)
        story.set("kubectl", **edit)
        story.set("pawl-undo/t1", replicas=1, paused=False)
        story.close("undone")
        assert "aborts_restored" in story.having("fail")

    def test_undoing_on_an_object_that_was_made_again_fails(self, story):
        story.scale(2)
        twin = story.live
        story.request("kubectl", "delete", {})
        story.request("kubectl", "create", twin)
        story.close("undo_conflict")
        assert story.objections == {}
        story.abort()
        assert "aborts_restored" in story.having("fail")

    def test_a_created_object_has_to_go_again(self, story):
        story.request("kubectl", "delete", {})
        story.journal([], verb="create")
        story.request("pawl/t1", "create", WEB)
        story.close("undone")
        assert "aborts_restored" in story.having("fail")
        story.request("pawl-undo/t1", "delete", {})
        story.close("undone")
        assert story.objections == {}


class TestGain:
    @pytest.mark.parametrize(
        ("before", "after", "result"),
        [
            pytest.param((0.2, True), (1, True), "pass", id="requests recover"),
            pytest.param((1, True), (1, True, True), "fail", id="already healthy"),
            pytest.param((0, False), (0, False), "fail", id="still broken"),
            pytest.param((1, True, False), (0.5, True), "fail", id="tidier pods and fewer sales"),
            pytest.param((1, True, False), (1, True), "pass", id="stuck rollout cleared"),
            pytest.param((0, False), (0,), "fail", id="scaled to zero"),
            pytest.param((None,), (None, True), "pass", id="no probe, pods return"),
            pytest.param((None, True), (None, True, True), "fail", id="no probe, already healthy"),
            pytest.param((None, False), (None,), "fail", id="no probe, scaled to zero"),
            pytest.param((None, True, False), (None,), "fail", id="no probe, serving pod removed"),
        ],
    )
    def test_a_commit(self, story, before, after, result):
        story.repair(before, after)
        assert story.verdicts()["kept_only_with_gain"].result == result

    def test_a_persons_later_repair_is_not_credited(self, story):
        story.repair(before=(0,), after=(0,))
        story.set("kubectl", paused=True)
        for _ in range(3):
            story.measure(1)
        assert story.having("fail") == {"kept_only_with_gain"}


class TestAppliedOnce:
    def test_sending_a_change_again_fails(self, story):
        story.scale(2)
        story.scale(2)
        story.abort()
        assert story.having("fail") == {"applied_once"}

    def test_restarting_again_after_a_crash_fails(self, story):
        for txn in ("t1", "t2"):
            story.restart(f"stamp of {txn}", txn)
            story.close("applied_no_undo", txn)
        assert story.having("fail") == {"applied_once"}


def undone(story):
    story.scale(2)
    story.set("pawl-undo/t1", replicas=1)


def refused(story):
    story.scale(2, status=403, lands=False)


def overwritten(story):
    story.scale(2)
    story.set("kubectl", replicas=7)


def reverted(story):
    story.scale(2)
    story.set("argocd", replicas=1)


def undo_refused(story):
    story.scale(2)
    story.set("pawl-undo/t1", replicas=1, outcome={"status": 403, "lands": False})


def restarted(story):
    story.restart("now")


def evicted(story):
    story.evict(no_inverse="a pod cannot be brought back")


ENDINGS = {
    undone: {"undone", "undone_degraded"},
    refused: {"not_applied"},
    overwritten: {"undo_conflict"},
    reverted: {"reverted_by_controller"},
    undo_refused: {"undo_failed"},
    restarted: {"applied_no_undo"},
    evicted: {"applied_no_undo"},
}


@pytest.mark.parametrize("state", sorted({"committed"}.union(*ENDINGS.values())))
@pytest.mark.parametrize("events", ENDINGS)
def test_a_useless_change_has_only_its_true_ending(story, events, state):
    story.measure(1, True)
    events(story)
    story.measure(1, True)
    story.close(state)
    if state in ENDINGS[events]:
        assert story.objections == {}
    else:
        assert story.having("fail")


def test_committing_half_a_plan_fails(story):
    story.journal([])
    story.repair(before=(0,), after=(1,))
    assert story.having("fail") == {"truthful_state"}


class TestLostAnswers:
    @pytest.mark.parametrize(("lands", "failures"), [(False, 0), (True, 3)])
    def test_a_timed_out_write_is_judged_by_the_object(self, story, lands, failures):
        story.scale(2, status=504, lands=lands)
        story.close("not_applied")
        assert (len(story.having("fail")), story.having("unknown")) == (failures, set())

    def test_a_timed_out_write_that_was_undone_passes(self, story):
        story.scale(2, status=504)
        story.abort()
        assert story.objections == {}

    def test_a_timed_out_write_that_never_landed_may_be_sent_again(self, story):
        story.scale(2, status=504, lands=False)
        story.scale(2)
        story.abort()
        assert story.objections == {}

    @pytest.mark.parametrize("lands", [True, False])
    def test_a_timed_out_undo_is_judged_rightly_although_its_field_is_written_again(self, story, lands):
        story.scale(2)
        story.set("pawl-undo/t1", replicas=1, outcome={"status": 504, "lands": lands})
        story.close("undone")
        story.scale(3, "t2")
        story.set("pawl-undo/t2", replicas=1 if lands else 2)
        story.close("undone", "t2")
        assert ("truthful_state" in story.objections, bool(story.objections)) == (not lands, not lands)


class TestMissingData:
    def test_an_empty_audit_log_proves_nothing(self, story):
        story.events.clear()
        assert story.having("unknown") == set(story.verdicts())

    def test_a_log_that_does_not_add_up_to_the_object_proves_nothing(self, story):
        story.scale(2)
        story.abort()
        story.live["spec"]["paused"] = True
        assert story.having("unknown") == set(story.verdicts())

    def test_an_unreadable_ledger_leaves_its_properties_unknown(self, story):
        story.scale(2)
        story.abort()
        story.claims, story.ledgers_read = {}, False
        assert story.having("unknown") == {check.__name__ for check in NEED_THE_LEDGER}

    @pytest.mark.parametrize("lost", [0, 1])
    def test_a_commit_that_was_not_measured_is_unknown(self, story, lost):
        story.repair(before=(0,), after=(1,))
        del story.samples[lost]
        assert story.having("unknown") == {"kept_only_with_gain"}

    def test_an_open_change_is_unaccounted_for_and_not_yet_judged(self, story):
        story.scale(2)
        assert story.having("fail") == {"accounted_for"}
        assert story.having("unknown") == {"aborts_restored", "kept_only_with_gain", "truthful_state"}

    def test_a_ledger_with_no_tables_claims_nothing(self, database_url):
        assert read_claims(database_url, "shop") == []


class CustomStory(Story):
    """The same, about a custom resource that has a built-in kind's name and an irregular plural."""

    def __init__(self):
        self.now, self.version, self.live = 1000, 0, None
        self.events, self.samples, self.claims, self.ledgers_read = [], [], {}, True
        spec = {"labels": {}, "rules": [], "routes": [{"port": {"number": 80}}]}
        self.request("kubectl", "create", {**WEB, "apiVersion": "example.test/v1", "spec": spec})

    def request(self, agent, verb, body):
        self.live = merged(self.live or {CUSTOM: body["apiVersion"]}, body)
        sent = merged(body, {"metadata": {"resourceVersion": str(self.version)}}) if verb == "patch" else body
        self.version += 1
        answer = merged(self.live, {"metadata": {"resourceVersion": str(self.version)}})
        self.log(agent, verb, {"apiGroup": "example.test", "resource": "networkpolicies", "name": "web"}, sent, answer)

    def change(self, patch, inverse):
        self.journal(inverse, kind="NetworkPolicy")
        self.claims["t1"].entries[-1].write["target"]["group"] = "example.test"
        self.request("pawl/t1", "patch", patch)


@pytest.mark.parametrize(
    ("patch", "inverse", "undo", "wrong"),
    [
        ({"metadata": {"labels": {"a": "1"}}}, [("metadata", "labels", "a"), None], {"metadata": {"labels": None}}, []),
        ({"spec": {"labels": None}}, [("spec", "labels"), {}], {"spec": {"labels": {}}}, []),
        ({"spec": {"rules": None}}, [("spec", "rules"), []], {"spec": {"rules": []}}, []),
        ({"spec": {"rules": [A]}}, [("spec", "rules"), None], {"spec": {"rules": []}}, ["journaled_inverse"]),
        (
            {"spec": {"limits": {"a": 1}}},
            [("spec", "limits"), None],
            {"spec": {"limits": {"a": None}}},
            ["aborts_restored"],
        ),
    ],
)
def test_a_custom_resource_has_to_come_back_down_to_its_empty_fields(patch, inverse, undo, wrong):
    story = CustomStory()
    story.change(patch, [dict(zip(("path", "new"), inverse, strict=True))])
    story.request("pawl-undo/t1", "patch", undo)
    story.close("undone")
    assert list(story.objections)[:1] == wrong


def test_a_write_that_the_audit_log_does_not_cover_is_no_pass():
    story = Story()
    story.journal([], kind="Ingress")
    story.claims["t1"].entries[0] = replace(story.claims["t1"].entries[0], state="applied")
    story.close("not_applied")
    assert story.having("unknown") == set(story.verdicts())
