"""A restart is offered only where new pods could behave differently, and a useless one does not end the run."""

from dataclasses import replace

import pytest

from pawl.agents.undo import reason_to_stop
from pawl.domain.reports import Attempt, TransactionResult
from pawl.evidence.history import OwnTransaction, OwnWork
from tests.support.cases import FAILING, RESTART, desk, index, repairs
from tests.support.objects import (
    LATELY,
    LONG_AGO,
    NOW,
    ONSET,
    container,
    evidence,
    pod_spec,
    preview,
    ref,
    service,
    stamp,
    step,
    workload,
)

INDEX, ROUTE = ref("Deployment", "index"), service("index", (80, 7700))


def with_pods_from(at, objects):
    for pod in (obj for obj in objects if obj["kind"] == "Pod"):
        pod["metadata"]["creationTimestamp"] = stamp(at)
    return objects


@pytest.mark.parametrize(("started", "expected"), [(LATELY, [RESTART]), (ONSET - 3, []), (ONSET + 20, [])])
def test_pods_that_have_never_worked_are_not_restarted(started, expected):
    assert repairs(evidence(desk(), with_pods_from(started, index()), ROUTE, errors=0.5, logs=FAILING)) == expected


@pytest.mark.parametrize("line", ['"GET /books HTTP/1.1" 504 198', "error: 10.1.2.3: no route to host"])
@pytest.mark.parametrize(("server_started", "expected"), [(LONG_AGO, []), (LATELY, [RESTART])])
def test_a_caller_that_gets_no_answer_is_restarted_only_if_its_server_is_newer(line, server_started, expected):
    caller = workload("index", pod_spec(container(env={"SHELF_URL": "http://shelf:80"})))
    server = with_pods_from(server_started, workload("shelf")), service("shelf", (80, 80), address="10.96.0.5")
    assert repairs(evidence(caller, ROUTE, *server, errors=0.5, logs={"index": line})) == expected


@pytest.mark.parametrize(("helped", "expected"), [(True, [RESTART]), (False, [])])
def test_one_useless_restart_ends_the_guessing(helped, expected):
    found = evidence(desk(), index(), ROUTE, errors=0.5, logs=FAILING)
    earlier = OwnTransaction(step(found, "k8s.restart", ref("Deployment", "desk")).writes, NOW - 60, NOW - 30, helped)
    assert repairs(replace(found, own_work=OwnWork([earlier]))) == expected


def test_the_run_goes_on_only_after_a_restart_that_was_measured_to_be_harmless():
    def stops(verdict, action, **params):
        change = preview(step(evidence(index()), action, INDEX, **params))
        result = TransactionResult(state="applied_no_undo", verdict=verdict)
        return bool(reason_to_stop(Attempt(transaction="txn-1", previews=[change], result=result)))

    assert not stops("unchanged", "k8s.restart")
    assert all(stops(verdict, "k8s.restart") for verdict in ("regressed", "inconclusive", None))
    assert stops("unchanged", "k8s.scale", replicas=0)
