from datetime import UTC, datetime
from functools import partial
from types import SimpleNamespace

import pytest

from pawl.config import Config
from pawl.domain.alerts import Alert, AlertState, fingerprint_of
from pawl.domain.errors import OverloadedError
from pawl.domain.reports import Report
from pawl.drills.lab import wait_until
from pawl.ledger.queue import Job
from pawl.service.controller import manager, reconciler
from pawl.service.controller.context import ControllerContext
from pawl.service.controller.reconciler import BATCHING_DELAY, batching_delay
from pawl.service.options import Options
from tests.support.objects import NAMESPACE
from tests.support.past import CLUSTER, opened

MORNING, NOON = (datetime(2030, 1, 1, hour, tzinfo=UTC) for hour in (9, 12))


def alert(starts_at=MORNING, status="firing", **labels):
    return Alert(status=status, labels={"alertname": "Down", "namespace": NAMESPACE, **labels}, starts_at=starts_at)


def store(ledger, *alerts, max_backlog=1000):
    return ledger.alerts.store(CLUSTER, alerts, "alertmanager", max_backlog)


def test_the_fingerprint_of_no_labels_is_fnvs_offset_and_a_drills_label_is_left_out():
    assert fingerprint_of({}) == fingerprint_of({"drill": "true"}) == "cbf29ce484222325"
    assert len({fingerprint_of(labels) for labels in ({"a": "bc"}, {"ab": "c"}, {"drill": "fire"}, {})}) == 4


def test_a_delivery_is_known_by_fingerprint_start_and_status(ledger, race):
    batch = [alert(pod=str(number)) for number in range(200)]
    assert sum(race(partial(store, ledger, *batch), partial(store, ledger, *reversed(batch)))) == 200
    assert store(ledger, alert(), alert(), alert(NOON), alert(status="resolved")) == 3


def test_a_full_backlog_refuses_the_whole_delivery(ledger):
    store(ledger, alert(), alert(NOON), max_backlog=2)
    with pytest.raises(OverloadedError):
        store(ledger, alert(pod="a"), max_backlog=2)
    assert ledger.alerts.backlog(CLUSTER) == 2


def test_a_drills_label_counts_only_while_a_drill_is_registered(ledger):
    store(ledger, alert(drill="true"))
    drill = ledger.drills.register(CLUSTER, NAMESPACE, 600)
    store(ledger, alert(NOON, drill="true"), alert(NOON), alert(NOON, drill="true", namespace="b"))
    stored = {(each.namespace, each.starts_at, each.drill) for each in ledger.alerts.untriaged(CLUSTER, 9)}
    assert stored == {(NAMESPACE, MORNING, ""), (NAMESPACE, NOON, drill), (NAMESPACE, NOON, ""), ("b", NOON, "")}


def test_a_cooldown_holds_back_only_its_own_kind_and_only_while_its_incident_lasts(ledger):
    drill = ledger.drills.register(CLUSTER, NAMESPACE, 600)
    store(ledger, alert(drill="true"))
    practice = opened(ledger, drill=drill)[1]
    ledger.alerts.attach([each.id for each in ledger.alerts.untriaged(CLUSTER, 9)], practice.id)
    store(ledger, alert(NOON), alert(NOON, drill="true"))
    real, again = sorted(ledger.alerts.untriaged(CLUSTER, 9), key=lambda each: each.drill)
    cooling = ledger.alerts.in_cooldown(CLUSTER, [real, again])
    assert (cooling.get(real.cooldown_key), cooling.get(again.cooldown_key)) == (None, practice.id)
    ledger.incidents.conclude(Report(incident=practice.id, outcome="resolved"))
    assert ledger.alerts.in_cooldown(CLUSTER, [again]) == {}


def test_a_job_that_is_asked_for_while_it_is_being_done_stays_queued(ledger):
    job = Job(cluster=CLUSTER, namespace=NAMESPACE, kind="look")
    ledger.jobs.add(job)
    [taken] = ledger.jobs.due(CLUSTER)
    assert not ledger.jobs.add(job)
    ledger.jobs.finish(taken)
    wait_until(lambda: ledger.jobs.due(CLUSTER), "the pause between two looks to end")
    [again] = ledger.jobs.due(CLUSTER)
    ledger.jobs.finish(again)
    assert ledger.jobs.count(CLUSTER) == 0


def test_a_destination_gets_its_clusters_news_in_order_and_none_from_before_its_time(ledger):
    outbox = ledger.outbox
    opened(ledger, "long ago")
    outbox.subscribe("chat", CLUSTER)
    stuck, free = (opened(ledger, key)[1].id for key in ("a", "b"))
    opened(ledger, cluster="west")
    ledger.audit.tell(stuck, stuck, "later")
    outbox.distribute()
    first, second = outbox.due("chat", 9)
    assert (first.incident, second.incident) == (stuck, free)
    outbox.failed("chat", first, "refused", retry_in=60)
    assert outbox.due("chat", 9) == [second]
    outbox.delivered("chat", first)
    assert [each.event for each in outbox.due("chat", 9)] == ["opened", "later"]


def test_a_storm_halts_once_leaves_the_red_button_alone_and_ignores_old_wrecks(ledger):
    storms, now = ledger.storms, datetime.now(UTC)
    storms.note_failing(CLUSTER, NAMESPACE, {"a": now, "b": now, "old": now.replace(year=2000)}, no_others=True)
    assert storms.failing_together(CLUSTER, 120) == 2
    storms.declare(CLUSTER, "two failed")
    ledger.halts.lift(CLUSTER, "ada")
    storms.declare(CLUSTER, "two still fail")
    assert not storms.is_halting(CLUSTER)

    storms.end_if_calm(CLUSTER, calm=0)
    storms.declare(CLUSTER, "another")
    ledger.halts.stop_everything("ada", "the red button")
    storms.end_if_calm(CLUSTER, calm=60)
    assert storms.is_halting(CLUSTER)
    storms.end_if_calm(CLUSTER, calm=0)
    assert [halt.actor for halt in ledger.halts.all()] == ["ada"]


def test_old_wrecks_of_a_storm_that_a_person_overruled_do_not_hide_the_next(ledger):
    storms, now = ledger.storms, datetime.now(UTC)
    storms.note_failing(CLUSTER, NAMESPACE, {"a": now, "b": now}, no_others=True)
    storms.declare(CLUSTER, "two failed")
    ledger.database.rows("UPDATE failing SET since = since - interval '1 day'")
    ledger.database.rows("UPDATE storms SET began_at = began_at - interval '1 day'")
    assert storms.failing_together(CLUSTER, 120) == 2
    ledger.halts.lift(CLUSTER, "ada")
    assert storms.failing_together(CLUSTER, 120) == 0


def leave_unconfirmed(ledger, measured=()):
    unread = [each.id for each in ledger.alerts.untriaged(CLUSTER, 9)]
    job = Job(cluster=CLUSTER, namespace=NAMESPACE, kind="look")
    ledger.alerts.leave_unconfirmed(job, unread, "no data", measured)


def test_nobody_is_told_of_a_warning_that_pawl_has_measured_and_found_harmless(ledger):
    severities = {"KubeJobFailed": "warning", "FromElsewhere": "warning", "Down": "critical"}
    store(ledger, *(alert(alertname=name, severity=severity) for name, severity in severities.items()))
    leave_unconfirmed(ledger, measured={"KubeJobFailed", "Down"})
    assert [each.detail for each in ledger.audit.without_an_incident(9)] == ["Down, FromElsewhere fired, but no data"]
    assert {each.state for each in ledger.alerts.recent(9, None, None)} == {"unconfirmed"}


def test_an_unconfirmed_alert_is_told_once_and_does_not_silence_another(ledger):
    for each in (alert(alertname="TargetDown"), alert(NOON, alertname="TargetDown"), alert()):
        store(ledger, each)
        leave_unconfirmed(ledger)
    told = [each.detail for each in ledger.audit.without_an_incident(9)]
    assert told == ["TargetDown fired, but no data", "Down fired, but no data"]

    ledger.database.rows("UPDATE alerts SET reported_at = reported_at - interval '11 minutes'")
    store(ledger, alert(alertname="TargetDown", pod="another"))
    leave_unconfirmed(ledger)
    assert [each.detail for each in ledger.audit.without_an_incident(9)].count("TargetDown fired, but no data") == 2


def test_an_alert_that_came_to_nothing_is_read_again_if_it_still_fires_after_the_cooldown(ledger):
    sent = [alert(pod="snoozed"), alert(pod="attached"), alert(pod="unconfirmed"), alert(status="resolved")]
    store(ledger, *sent)
    ids = {each.labels.get("pod"): each.id for each in ledger.alerts.untriaged(CLUSTER, 9)}
    ledger.alerts.ignore([ids["snoozed"], ids[None]], "ada has taken over")
    ledger.alerts.attach([ids["attached"]], opened(ledger)[1].id)
    leave_unconfirmed(ledger)
    assert (store(ledger, *sent), ledger.alerts.backlog(CLUSTER)) == (0, 0)

    ledger.database.rows("UPDATE alerts SET received_at = received_at - interval '11 minutes'")
    store(ledger, *sent)
    assert {each.id for each in ledger.alerts.untriaged(CLUSTER, 9)} == {ids["snoozed"], ids["unconfirmed"]}


def test_alerts_about_a_known_incident_are_gathered_for_one_look_and_any_other_ends_the_wait(ledger):
    def queue(workload, received):
        store(ledger, alert(about=workload))
        [unread] = ledger.alerts.untriaged(CLUSTER, 9)
        ledger.alerts.store_triage(
            CLUSTER, [unread.model_copy(update={"state": AlertState.QUEUED, "workload": workload})]
        )
        ledger.database.rows("UPDATE alerts SET received_at = now() + %s * interval '1 second'", received)

    look, key = Job(cluster=CLUSTER, namespace=NAMESPACE, kind="look"), opened(ledger)[1].key
    assert batching_delay(ledger, look) == 0
    queue(key, received=-BATCHING_DELAY)
    assert batching_delay(ledger, look) == 0
    ledger.database.rows("UPDATE alerts SET received_at = now() + interval '1 hour'")
    assert batching_delay(ledger, look) > 0
    queue("deployment/another", received=3_600)
    assert batching_delay(ledger, look) == 0


def test_a_job_whose_query_keeps_failing_steps_aside_and_people_are_told(ledger, monkeypatch):
    """The job's work is a stand-in, whose query PostgreSQL refuses."""
    monkeypatch.setattr(reconciler, "run_job", lambda *_: ledger.database.rows("SELECT 1 / 0"))
    controller = ControllerContext(Options(), Config(), CLUSTER, None, None, ledger, ledger)
    ledger.jobs.add(Job(cluster=CLUSTER, namespace=NAMESPACE, kind="resume"))
    for _ in range(reconciler.STUCK_AFTER_FAILURES):
        ledger.database.rows("UPDATE jobs SET due_at = now()")
        crew = reconciler.Workers(controller)
        crew.dispatch()
        crew.finish()
    assert [each.event for each in ledger.audit.without_an_incident(9)] == ["stuck"]
    assert ledger.database.rows("SELECT failures FROM jobs") == [{"failures": reconciler.STUCK_AFTER_FAILURES}]


def test_a_stopping_service_still_sends_word_of_its_workers_last_deeds(ledger, monkeypatch):
    """The workers' end and the destination are stand-ins."""
    monkeypatch.setattr(manager, "TIME_FOR_LAST_NOTICES", 600)
    monkeypatch.setattr(reconciler.Workers, "finish", lambda _: ledger.halts.stop_everything("pawl", "an undo failed"))
    controller, told = ControllerContext(Options(), Config(), CLUSTER, None, None, ledger, ledger), []
    controller.stopping.set()
    with manager.Manager(controller, [SimpleNamespace(name="inbox", deliver=told.append)], None):
        pass
    assert [notice.detail for notice in told] == ["an undo failed"]
