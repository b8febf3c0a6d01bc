from pawl.actions.k8s.workloads import Restart
from pawl.agents.mitigation import further_plan, join_plans, next_plan, untried_alternatives
from pawl.domain.plans import ActionCall, Basis, ModelCheck
from pawl.domain.reports import rank_causes
from tests.support.cases import cause
from tests.support.objects import ref


def suspect(name, confidence, *counts):
    target = ref("Deployment", name)
    repairs = [
        (f"{name} to {n}", ActionCall(action="k8s.scale", target=target, params={"replicas": n})) for n in counts
    ]
    return cause(target, name, confidence, [], repairs)


LIKELY, POSSIBLE, UNLIKELY = suspect("index", 0.9, 2, 3), suspect("desk", 0.5, 1), suspect("covers", 0.2, 1)


def digests(*causes):
    return {plan.digest for each in causes for plan in each.repairs}


def test_plans_are_tried_likeliest_first_and_weak_ones_never():
    tried = {}
    while plan := next_plan([LIKELY, POSSIBLE, UNLIKELY], tried, ()):
        tried[plan.digest] = plan.summary
    assert list(tried.values()) == ["index to 2", "index to 3", "desk to 1"]


def test_a_likely_cause_that_is_out_of_reach_stops_the_guessing():
    assert next_plan([LIKELY, POSSIBLE], (), digests(LIKELY)) is None
    assert next_plan([suspect("index", 0.9), POSSIBLE], (), ()) is None


def test_a_second_well_founded_cause_is_still_repaired():
    assert next_plan([LIKELY, suspect("desk", 0.8, 1)], (), digests(LIKELY)).summary == "desk to 1"


def test_a_transaction_is_extended_only_once_its_own_finding_is_cured():
    applied = LIKELY.repairs[:1]
    assert further_plan(applied, [POSSIBLE], ()) == POSSIBLE.repairs[0]
    assert further_plan(applied, [LIKELY, POSSIBLE], ()) is None
    assert further_plan(applied, [POSSIBLE], digests(POSSIBLE)) is None


def test_a_restart_is_tried_alone_since_it_may_be_the_whole_cure():
    restart = POSSIBLE.repairs[0].model_copy(update={"calls": [Restart().on(POSSIBLE.ref)]})
    stale = POSSIBLE.model_copy(update={"repairs": [restart]})
    assert further_plan(LIKELY.repairs[:1], [stale], ()) is None
    assert next_plan([stale], (), ()) == restart


def added(before, now, tried=()):
    """The plan that joins the first repair of the first cause."""
    applied = before[0].repairs[:1]
    return further_plan(applied, now, (), untried_alternatives(applied, before, tried))


def test_another_explanation_of_the_same_failure_is_added_only_once_it_has_failed_alone():
    first, same = (each.model_copy(update={"explains": [LIKELY.ref]}) for each in (LIKELY, POSSIBLE))
    assert added([first, same], [same]) is None
    assert added([first, same], [same], tried=same.repairs) == same.repairs[0]


def test_it_is_added_at_once_to_the_revert_of_a_change_that_the_failure_named():
    first, same = (each.model_copy(update={"explains": [LIKELY.ref]}) for each in (LIKELY, POSSIBLE))
    named = first.model_copy(update={"is_a_named_change": True})
    assert added([named, same], [same]) == same.repairs[0]
    # The object's other repairs take back edits that nothing named.
    assert same in untried_alternatives(named.repairs[1:], [named, same], ())


def test_a_fault_that_was_hidden_or_fails_elsewhere_is_added_at_once():
    first = LIKELY.model_copy(update={"explains": [LIKELY.ref]})
    elsewhere = POSSIBLE.model_copy(update={"explains": [POSSIBLE.ref]})
    assert added([first, elsewhere], [elsewhere]) == elsewhere.repairs[0]
    assert added([first], [elsewhere]) == elsewhere.repairs[0]


def test_a_second_edit_of_the_same_object_is_added_only_once_it_has_failed_alone():
    other_edit = suspect("index", 0.9, 5).model_copy(update={"basis": Basis.CHANGE})
    assert added([LIKELY], [other_edit]) is None
    assert added([LIKELY], [other_edit], tried=other_edit.repairs) == other_edit.repairs[0]


def test_nothing_is_added_to_a_guess():
    assert added([POSSIBLE], [LIKELY]) is None


def test_a_joint_plan_keeps_the_order_and_the_lower_confidence():
    joint = join_plans([LIKELY.repairs[0], POSSIBLE.repairs[0]])
    assert ([call.target.name for call in joint.calls], joint.confidence) == (["index", "desk"], 0.5)


def test_a_joint_plan_is_measured_by_the_checks_of_its_parts():
    check = ModelCheck(service=ref("Service", "index"), port="80", path="/", status=200)
    checked = LIKELY.repairs[0].model_copy(update={"checks": [check]})
    assert join_plans([checked, POSSIBLE.repairs[0]]).checks == [check]


def test_a_report_lists_each_cause_once_and_the_proven_one_first():
    listed = rank_causes([LIKELY, POSSIBLE, LIKELY, UNLIKELY], kept=POSSIBLE.repairs[0].calls)
    assert [each.name for each in listed] == ["desk", "index", "covers"]


def restarting(name, confidence):
    target = ref("Deployment", name)
    return cause(target, name, confidence, [], [(f"restart {name}", Restart().on(target))])


def test_a_restart_that_is_a_guess_waits_for_what_can_be_undone():
    guess, worker = restarting("index", 0.5), suspect("worker", 0.3, 1)
    assert next_plan([guess, worker], (), ()).summary == "worker to 1"
    assert next_plan([guess, worker], digests(worker), ()).summary == "restart index"
    assert next_plan([restarting("index", 0.8), worker], (), ()).summary == "restart index"


def test_a_restart_does_not_wait_for_a_less_likely_repair_of_the_same_pods():
    guess = restarting("index", 0.5)
    settings = suspect("tuning", 0.3, 1).model_copy(update={"explains": [guess.ref]})
    assert next_plan([guess, settings], (), ()).summary == "restart index"
