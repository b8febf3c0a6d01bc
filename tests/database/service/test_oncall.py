from functools import partial

import pytest

from pawl.domain.errors import RefusedError
from pawl.domain.reports import Report, TransactionResult
from pawl.ledger.outcomes import BreakerScope
from pawl.service import oncall, queries
from tests.support.objects import NAMESPACE
from tests.support.past import CLUSTER, HELPED, TARGET, attempted, change, opened, played, proposed


def events(ledger, incident):
    return [each.event for each in ledger.audit.of(incident.id)]


def test_of_a_yes_and_a_no_at_once_one_counts(ledger, race):
    for round_ in range(5):
        run, incident, _ = opened(ledger, f"deployment/{round_}")
        proposal = proposed(ledger, run).id
        answers = race(
            partial(oncall.approve, ledger, proposal, "ada"),
            partial(oncall.reject, ledger, proposal, "ben", "no"),
        )
        [refusal] = [each for each in answers if isinstance(each, RefusedError)]
        decided = ledger.proposals.get(proposal)
        assert f"already {decided.state} by {decided.decided_by}" in str(refusal)
        assert events(ledger, incident).count("approved") + events(ledger, incident).count("rejected") == 1


def test_a_late_word_that_it_waits_does_not_bury_a_rejection(ledger):
    run, incident, _ = opened(ledger)
    proposal = proposed(ledger, run)
    oncall.reject(ledger, proposal.id, "ben", "no")
    ledger.incidents.conclude(Report(incident=incident.id, outcome="awaiting_approval", proposal=proposal.id))
    assert ledger.incidents.get(incident.id).outcome == "escalated"


def test_taking_over_an_incident_covers_its_objects_and_no_others(ledger):
    (run, taken, _), (other_run, other, _) = opened(ledger), opened(ledger, "deployment/desk")
    waiting = [proposed(ledger, run), proposed(ledger, other_run, preview=change("desk"))]
    oncall.snooze(ledger, oncall.incident_scope(ledger, taken.id), 60, "ada")
    assert [ledger.proposals.get(each.id).state for each in waiting] == ["superseded", "pending"]
    assert ledger.snoozes.over(other.id, [TARGET])
    a_persons, an_agents = (opened(ledger, by_hand=True, unattended=alone)[1].id for alone in (False, True))
    assert not ledger.snoozes.over(a_persons, [TARGET])
    assert ledger.snoozes.over(an_agents, [TARGET])

    oncall.snooze(ledger, oncall.namespace_scope(CLUSTER, NAMESPACE), 60, "ada")
    assert ledger.proposals.pending() == []
    assert not ledger.snoozes.over(opened(ledger, namespace="b")[1].id, [TARGET])
    ledger.database.rows("UPDATE snoozes SET until = now()")
    assert (ledger.snoozes.over(taken.id, []), len(ledger.snoozes.expire())) == (None, 2)


def test_taking_over_a_drill_does_not_hold_back_a_real_incident(ledger):
    practice = opened(ledger, drill=ledger.drills.register(CLUSTER, NAMESPACE, 600))[1]
    oncall.snooze(ledger, oncall.incident_scope(ledger, practice.id), 60, "ada")
    assert ledger.snoozes.over(opened(ledger)[1].id, [TARGET]) is None


def test_the_journal_takes_no_write_under_a_snooze_but_its_undo(ledger, take):
    transaction = attempted(ledger, proposed(ledger, opened(ledger)[0]), TransactionResult(state="open"))
    oncall.snooze(ledger, oncall.namespace_scope(CLUSTER, NAMESPACE), 60, "ada")
    intend = partial(ledger.journal.intend, take(), transaction, change().writes[0], "1")
    with pytest.raises(RefusedError, match="ada has taken over"):
        intend(for_undo=False)
    assert intend(for_undo=True)


@pytest.mark.parametrize(
    "state", ["undone_degraded", "undo_conflict", "reverted_by_controller", "applied_no_undo", "undo_failed"]
)
def test_a_state_that_calls_a_person_repeats_until_acknowledged(ledger, state):
    played(ledger, HELPED)
    incident = played(ledger, TransactionResult(state=state))
    ledger.incidents.end_as_healthy(CLUSTER, NAMESPACE)
    for every in (60, 0, 0):
        ledger.pages.repeat(CLUSTER, every)
    assert [call.state for call in oncall.acknowledge(ledger, incident.id, "ada")] == [state]
    ledger.pages.repeat(CLUSTER, 0)
    assert [event for event in events(ledger, incident) if "a person" in event] == [
        "needs a person",
        *["still needs a person"] * 2,
    ]


def test_one_reminder_comes_late_in_a_proposals_life_and_only_the_unseen_are_counted(ledger):
    incidents = []
    for key in ("unseen", "seen"):
        run, incident, _ = opened(ledger, key)
        proposed(ledger, run)
        incidents.append(incident)
    queries.show(ledger, incidents[1].id)
    ledger.proposals.remind(CLUSTER, 300)
    assert "expiring" not in events(ledger, incidents[0])
    earlier = "UPDATE proposals SET created_at = created_at - %s::interval, expires_at = expires_at - %s::interval"
    ledger.database.rows(earlier, "11 minutes", "11 minutes")
    for _ in range(2):
        ledger.proposals.remind(CLUSTER, 300)
    ledger.database.rows(earlier, "5 minutes", "5 minutes")
    assert queries.status(ledger).expired_unseen == 1
    assert events(ledger, incidents[0]) == ["opened", "proposed", "expiring", "expired"]


def test_a_second_wish_for_an_undo_is_refused(ledger):
    incident = played(ledger, HELPED)
    assert oncall.undo(ledger, incident.id, "ada")
    with pytest.raises(RefusedError, match="already been asked for"):
        oncall.undo(ledger, incident.id, "ben")


def test_a_drills_failed_undo_keeps_calling_since_it_stops_real_writes(ledger):
    drill = ledger.drills.register(CLUSTER, NAMESPACE, 600)
    for state in ("undo_conflict", "undo_failed"):
        played(ledger, TransactionResult(state=state), drill=drill)
    ledger.drills.end(drill, None)
    assert ledger.halts.over(CLUSTER, "cluster")
    assert [call.state for call in ledger.pages.unanswered()] == ["undo_failed"]


@pytest.mark.parametrize("whole_namespace", [False, True])
def test_handing_back_has_pawl_look_again_however_short_the_snooze(ledger, whole_namespace):
    run, incident, _ = opened(ledger)
    proposed(ledger, run)
    scope = (
        oncall.namespace_scope(CLUSTER, NAMESPACE) if whole_namespace else oncall.incident_scope(ledger, incident.id)
    )
    oncall.snooze(ledger, scope, 60, "ada")
    oncall.end_snooze(ledger, scope, "ada")
    assert [(job.kind, job.namespace) for job in ledger.jobs.due(CLUSTER)] == [("review", NAMESPACE)]


def test_a_failed_undo_calls_on_through_a_snooze_of_its_whole_namespace(ledger):
    played(ledger, TransactionResult(state="undo_failed"))
    oncall.snooze(ledger, oncall.namespace_scope(CLUSTER, NAMESPACE), 60, "ada")
    assert [call.state for call in ledger.pages.unanswered()] == ["undo_failed"]


def test_the_id_of_an_old_transaction_approves_no_later_proposal(ledger):
    run, _, _ = opened(ledger)
    transaction = attempted(ledger, proposed(ledger, run), TransactionResult(state="undone", verdict="unchanged"))
    proposed(ledger, run)
    with pytest.raises(RefusedError, match="already approved"):
        oncall.approve(ledger, transaction, "ada")


def test_an_incident_is_no_longer_resolved_from_the_moment_that_the_undo_of_its_repair_begins(ledger, take):
    incident = played(ledger, HELPED)
    [kept], lock = ledger.transactions.of(incident.id), take()
    for state in ("open", "undone"):
        result = TransactionResult(state=state, verdict="recovered", reason="ada asked for the undo")
        ledger.transactions.update(lock, kept.model_copy(update={"result": result}))
        now = ledger.incidents.get(incident.id)
        assert (now.outcome, now.report.outcome, "ada asked" in now.report.reason) == ("escalated", "escalated", True)
    assert events(ledger, incident).count("escalated") == 1


def test_a_namespaces_snooze_leaves_another_clusters_proposals_and_calls_alone(ledger):
    (here, _, _), (there, elsewhere, _) = opened(ledger), opened(ledger, cluster="west")
    waiting = [proposed(ledger, here), proposed(ledger, there)]
    ledger.pages.escalate(elsewhere.id, "episode 1", "no repair is known")
    oncall.snooze(ledger, oncall.namespace_scope(CLUSTER, NAMESPACE), 60, "ada")
    assert [ledger.proposals.get(each.id).state for each in waiting] == ["superseded", "pending"]
    assert len(oncall.acknowledge(ledger, elsewhere.id, "ben")) == 1
    with pytest.raises(RefusedError, match="nobody has taken over"):
        oncall.end_snooze(ledger, oncall.namespace_scope("west", NAMESPACE), "ada")

    oncall.end_snooze(ledger, oncall.namespace_scope(CLUSTER, NAMESPACE), "ada")
    assert [job.cluster for cluster in (CLUSTER, "west") for job in ledger.jobs.due(cluster)] == [CLUSTER]


def test_a_snooze_of_every_cluster_holds_in_each_and_can_be_ended_from_any(ledger):
    oncall.snooze(ledger, oncall.namespace_scope("*", NAMESPACE), 60, "ada")
    assert ledger.snoozes.within("west", NAMESPACE)
    oncall.end_snooze(ledger, oncall.namespace_scope(CLUSTER, NAMESPACE), "ada")
    assert ledger.snoozes.all() == []


def test_a_second_press_of_the_red_button_is_told_of_the_first_and_audited(ledger):
    assert oncall.halt(ledger, "ada", "a bad night") is None
    assert oncall.halt(ledger, "ben", "me too").actor == "ada"
    trail = [(each.event, each.actor, each.detail) for each in ledger.audit.without_an_incident(9)]
    assert trail == [("writes stopped", "ada", "a bad night"), ("stop asked for again", "ben", "me too")]


def test_only_whoever_has_taken_over_may_extend_that(ledger):
    scope = oncall.incident_scope(ledger, opened(ledger)[1].id)
    first = oncall.snooze(ledger, scope, 60, "ada")
    with pytest.raises(RefusedError, match="ada has taken over"):
        oncall.snooze(ledger, scope, 600, "ben")
    assert ledger.snoozes.all() == [first]
    assert oncall.snooze(ledger, scope, 600, "ada").until > first.until


@pytest.mark.parametrize("obstacle", ["writes were stopped by ben", f"the breaker on {TARGET} is open"])
def test_an_approval_that_cannot_work_is_refused_and_the_proposal_waits_on(ledger, obstacle):
    (run, incident, _), circuit = opened(ledger), BreakerScope(cluster=CLUSTER, namespace=NAMESPACE, target=TARGET)
    proposal = proposed(ledger, run).id
    elsewhere = proposed(ledger, opened(ledger, cluster="west")[0]).id
    if "breaker" in obstacle:
        ledger.breakers.trip(circuit, incident.id, "it keeps failing")
    else:
        ledger.storms.declare(CLUSTER, "a storm")
        ledger.database.rows("UPDATE halts SET actor = 'ben'")
    with pytest.raises(RefusedError, match=obstacle):
        oncall.approve(ledger, proposal, "ada")
    assert obstacle in queries.story_of(ledger, incident.id).report.blocked_by
    assert oncall.approve(ledger, elsewhere, "ada").state == "approved"

    oncall.resume(ledger, CLUSTER, "ben")
    for breaker in ledger.breakers.all_open():
        ledger.breakers.reset(breaker, "ben", "")
    assert oncall.approve(ledger, proposal, "ada").state == "approved"
