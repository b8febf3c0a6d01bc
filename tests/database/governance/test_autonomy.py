from types import SimpleNamespace

import pytest

from pawl.actions.k8s.patch import Patch
from pawl.config.settings import Autonomy
from pawl.domain.errors import NotFoundError, RefusedError, UsageError
from pawl.domain.objects import Ref
from pawl.domain.risk import Risk
from pawl.governance.autonomy import decide_auto, eligibility_of, only_observed
from pawl.service import governance
from tests.support.objects import NAMESPACE, ref, resource
from tests.support.past import ACTION, CLUSTER, HARMED, HELPED, TARGET, USELESS, change, opened, played, proposed

AUTO = Autonomy(default="auto")
SCOPE = governance.autonomy_scope(CLUSTER, NAMESPACE, ACTION)


def grant(ledger, rules, scope, actor, reason):
    """With a stand-in for a cluster that has only the tests' namespace."""
    kube = SimpleNamespace(get=lambda ref: resource("Namespace", ref.name) if ref.name == NAMESPACE else None)
    return governance.grant(ledger, rules, scope, actor, reason, lambda: kube)


def earn(ledger, count=20, **fields):
    return [played(ledger, HELPED, **fields) for _ in range(count)]


def ruling(ledger, rules=AUTO, preview=None):
    run, incident, _ = opened(ledger)
    return decide_auto(ledger, rules, incident, run.id, preview or change())


def test_the_twentieth_success_earns_auto_and_a_regression_takes_it_away(ledger):
    earn(ledger, 19)
    assert "19 of the 20" in eligibility_of(ledger, AUTO, SCOPE).lacks
    earn(ledger, 1)
    assert eligibility_of(ledger, AUTO, SCOPE).level == "auto"
    assert eligibility_of(ledger, Autonomy(), SCOPE).level == "propose"
    assert eligibility_of(ledger, AUTO, governance.autonomy_scope(CLUSTER, "b", ACTION)).level == "propose"

    harmed = played(ledger, HARMED)
    assert "0 of the 20" in ruling(ledger).reason
    assert "autonomy forfeited" in [each.event for each in ledger.audit.of(harmed.id)]


def patching(*path, **write):
    return change(call=Patch.setting(path, 2).on(ref("Deployment", "index")), **write)


PATCH = governance.autonomy_scope(CLUSTER, NAMESPACE, "k8s.patch")
GUARDED = Risk(level="guarded", reasons=["it removes a probe"])


def test_routine_changes_share_one_record_and_guarded_ones_are_not_in_it(ledger):
    earn(ledger, 10)
    earn(ledger, 9, preview=patching("spec", "replicas"))
    earn(ledger, 1, preview=patching("spec", "replicas", risk=GUARDED))
    assert "19 of the 20" in eligibility_of(ledger, AUTO, PATCH).lacks
    earn(ledger, 1)
    assert [eligibility_of(ledger, AUTO, scope).level for scope in (SCOPE, PATCH)] == ["auto", "auto"]
    for_one = Autonomy(rules=[{"action": ACTION, "level": "auto"}])
    assert not ruling(ledger, for_one, patching("spec", "replicas")).auto

    played(ledger, HARMED, preview=patching("spec", "replicas", risk=GUARDED))
    assert [eligibility_of(ledger, AUTO, scope).level for scope in (SCOPE, PATCH)] == ["auto", "propose"]
    played(ledger, HARMED, preview=patching("spec", "replicas"))
    assert eligibility_of(ledger, AUTO, SCOPE).record.incidents == 0
    assert [each.action for each in governance.autonomy(ledger, AUTO).items] == ["k8s.patch", ACTION]


def test_a_grant_stays_with_its_action(ledger):
    grant(ledger, Autonomy(), SCOPE, "ada", "a trial")
    assert not ruling(ledger, Autonomy(), patching("spec", "replicas")).auto
    played(ledger, HARMED, preview=patching("spec", "replicas"))
    assert ruling(ledger, Autonomy()).auto


def test_a_rule_that_holds_a_preset_back_also_holds_back_a_patch_of_its_fields(ledger):
    earn(ledger, 2)

    def rules(*first):
        listed = [{"action": action, "level": level} for action, level in first]
        return Autonomy(default="auto", min_incidents=1, min_success=0.1, rules=listed)

    assert (
        "does the work of k8s.scale" in ruling(ledger, rules((ACTION, "propose")), patching("spec", "replicas")).reason
    )
    assert ruling(ledger, rules((ACTION, "propose")), patching("spec", "minReadySeconds")).auto
    for path in (("spec", "replicas"), ("spec",)):
        assert ACTION in only_observed(rules((ACTION, "observe")), NAMESPACE, patching(*path).plan)
    assert not only_observed(rules(("k8s.patch", "propose"), ("*", "observe")), NAMESPACE, patching("spec").plan)


def test_one_failure_needs_24_successes_to_reach_the_bound(ledger):
    """Wilson's lower bound is 0.798 for 23 of 24, and 0.805 for 24 of 25."""
    played(ledger, USELESS)
    earn(ledger, 23)
    assert "0.798" in eligibility_of(ledger, AUTO, SCOPE).lacks
    earn(ledger, 1)
    assert ruling(ledger).auto


def test_successes_earn_nothing_while_confidence_is_off(ledger):
    incidents = earn(ledger)
    for incident in incidents[:4]:
        governance.mark(ledger, incident.id, False, "ada")
    assert "(Brier score) is 0.170" in ruling(ledger).reason
    governance.mark(ledger, incidents[0].id, True, "ada")
    assert eligibility_of(ledger, AUTO, SCOPE).level == "auto"


def test_a_fix_that_did_not_hold_is_no_success_and_its_return_needs_approval(ledger):
    grant(ledger, AUTO, SCOPE, "ada", "a trial")
    played(ledger, HELPED, key=TARGET)
    assert ruling(ledger).reason == "the symptoms have returned"
    assert eligibility_of(ledger, AUTO, SCOPE).record.successes == 0


@pytest.mark.parametrize("how", ["drill", "rehearsal", "beside a drill", "by hand"])
def test_only_real_incidents_earn_or_forfeit_it(ledger, how):
    drill = None if how == "by hand" else ledger.drills.register(CLUSTER, NAMESPACE, 600, learns=how == "rehearsal")
    fields = {"by hand": {"by_hand": True, "unattended": False}, "beside a drill": {}}.get(how, {"drill": drill})
    rules = Autonomy(default="auto", min_incidents=1, min_success=0.1)
    earn(ledger, 2, **fields)
    assert eligibility_of(ledger, rules, SCOPE).level == "propose"
    grant(ledger, rules, SCOPE, "ada", "a trial")
    played(ledger, HARMED, **fields)
    assert eligibility_of(ledger, rules, SCOPE).level == "auto"


def test_a_grant_is_audited_and_ends_with_a_regression_or_a_word(ledger):
    rules = Autonomy()
    for end in (lambda: played(ledger, HARMED), lambda: governance.revoke(ledger, rules, SCOPE, "ben")):
        assert grant(ledger, rules, SCOPE, "ada", "a trial").level == "auto"
        end()
        assert eligibility_of(ledger, rules, SCOPE).level == "propose"
    trail = [(each.event, each.actor) for each in ledger.audit.without_an_incident(9)]
    assert trail == [("autonomy granted", "ada"), ("autonomy granted", "ada"), ("autonomy revoked", "ben")]


def test_no_grant_without_a_reason_an_inverse_or_against_observe(ledger):
    with pytest.raises(UsageError, match="reason"):
        grant(ledger, AUTO, SCOPE, "ada", " ")
    with pytest.raises(RefusedError, match="cannot be undone"):
        grant(ledger, AUTO, governance.autonomy_scope(CLUSTER, NAMESPACE, "k8s.restart"), "ada", "x")
    grant(ledger, AUTO, SCOPE, "ada", "x")
    assert eligibility_of(ledger, Autonomy(default="observe"), SCOPE).level == "observe"


def test_a_grant_or_a_revocation_that_would_change_nothing_is_refused(ledger):
    rules, mistyped = Autonomy(), governance.autonomy_scope(CLUSTER, "librray", ACTION)
    with pytest.raises(NotFoundError, match="no namespace librray"):
        grant(ledger, rules, mistyped, "ada", "a trial")
    grant(ledger, rules, SCOPE, "ada", "a trial")
    with pytest.raises(RefusedError, match="ada has already granted"):
        grant(ledger, rules, SCOPE, "ben", "a trial")
    earn(ledger, 1)
    for wrong in (mistyped, governance.autonomy_scope(CLUSTER, NAMESPACE, "k8s.patch")):
        with pytest.raises(RefusedError, match=f"no auto to revoke. On auto: {ACTION} in {NAMESPACE}"):
            governance.revoke(ledger, rules, wrong, "ben")
    assert [each.event for each in ledger.audit.without_an_incident(9)] == ["autonomy granted"]


def test_not_even_a_grant_covers_a_bold_change(ledger):
    grant(ledger, AUTO, SCOPE, "ada", "a trial")
    assert ruling(ledger, preview=change(radius={"pods_replaced": 5, "down_at_once": 1})).auto
    for why, bold in {
        "cannot be fully undone": change(no_inverse="a restart"),
        "fully undone": change(endangered=["index-1"]),
        "a model proposed it": change(by_model=True),
        "it is guarded: it removes a probe": change(risk=Risk(level="guarded", reasons=["it removes a probe"])),
        "beyond the namespace": change(target=Ref(kind="Node", name="n")),
        "replaces 6 pods": change(radius={"pods_replaced": 6}),
        "takes down 2": change(radius={"down_at_once": 2}),
        "last serving pod": change(radius={"down_at_once": 1, "last_replica": True}),
    }.items():
        found = ruling(ledger, preview=bold)
        assert (found.auto, why in found.reason) == (False, True)


def test_an_incident_that_people_have_been_asked_about_stays_theirs(ledger):
    grant(ledger, AUTO, SCOPE, "ada", "a trial")
    proposed(ledger, opened(ledger)[0])
    assert not ruling(ledger).auto


def test_the_first_rule_that_matches_counts():
    rules = Autonomy(rules=[{"namespace": "pay-*", "level": "observe"}, {"action": "k8s.scale", "level": "auto"}])
    asked = [("pay-eu", "k8s.scale"), ("blog", "k8s.scale"), ("blog", "k8s.evict")]
    assert [rules.level_of(*each) for each in asked] == ["observe", "auto", "propose"]


def test_a_patch_does_not_do_the_work_of_a_preset_that_has_lost_auto(ledger):
    rules = Autonomy(default="auto", min_incidents=1, min_success=0.1)
    earn(ledger, 2)
    ledger.track_records.revoke(SCOPE, "ada", "it scales too eagerly")
    assert "does the work of k8s.scale" in ruling(ledger, rules, patching("spec", "replicas")).reason
    assert ruling(ledger, rules, patching("spec", "minReadySeconds")).auto
    earn(ledger, 2)
    assert ruling(ledger, rules, patching("spec", "replicas")).auto
