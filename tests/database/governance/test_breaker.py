import pytest

from pawl.config.settings import BreakerLimits
from pawl.domain.errors import RefusedError
from pawl.governance import breaker
from pawl.service import governance
from tests.support.objects import NAMESPACE
from tests.support.past import CLUSTER, CUT_SHORT, HARMED, HELPED, TARGET, USELESS, attempted, opened, played, proposed

LIMITS = BreakerLimits()


def blocked(ledger, target=TARGET, **fields):
    return breaker.open_breaker_on(ledger, LIMITS, opened(ledger, "the next", **fields)[1], [target])


@pytest.mark.parametrize(
    ("incidents", "why"),
    [
        ([[USELESS], [HARMED]], "2 incidents in a row"),
        ([[USELESS], [CUT_SHORT], [USELESS]], "2 incidents in a row"),
        ([[HELPED]] * 3, "3 incidents within an hour"),
        ([[USELESS, HARMED, USELESS, USELESS]], None),
        ([[USELESS], [USELESS, HELPED]], None),
        ([[CUT_SHORT], [CUT_SHORT]], None),
    ],
)
def test_it_counts_incidents_and_not_attempts(ledger, incidents, why):
    for results in incidents:
        played(ledger, *results)
    found = blocked(ledger)
    assert why in found.reason if why else found is None
    assert (blocked(ledger, "deployment/desk"), blocked(ledger, namespace="b")) == (None, None)


def test_an_incidents_own_failures_do_not_stop_its_next_attempt_and_count_once_it_ends(ledger):
    played(ledger, USELESS)
    run, incident, _ = opened(ledger)
    attempted(ledger, proposed(ledger, run), USELESS)
    assert breaker.open_breaker_on(ledger, LIMITS, incident, [TARGET]) is None
    breaker.trip_if_failing(ledger, LIMITS, incident, [TARGET])
    assert [each.target for each in ledger.breakers.all_open()] == [TARGET]


def test_the_hourly_count_forgets_and_a_success_ends_a_streak(ledger):
    for result in (USELESS, HELPED, USELESS):
        played(ledger, result)
    ledger.database.rows("UPDATE attempts SET at = at - interval '61 minutes'")
    assert blocked(ledger) is None


def test_a_reset_is_audited_and_starts_the_counts_afresh(ledger):
    failures = [played(ledger, USELESS).id for _ in range(2)]
    first = blocked(ledger)
    [listed] = governance.open_breakers(ledger).items
    assert [visit.incident for visit in listed.history] == failures[::-1]

    governance.reset_breaker(ledger, first.id, "ada", "the volume is back")
    assert blocked(ledger) is None
    assert [(each.event, each.actor) for each in ledger.audit.without_an_incident(9)] == [("breaker reset", "ada")]
    with pytest.raises(RefusedError, match="already reset by ada"):
        governance.reset_breaker(ledger, first.id, "ben")

    for _ in range(2):
        played(ledger, USELESS)
    assert blocked(ledger)
    assert governance.open_breakers(ledger).items[0].earlier[0].reset_by == "ada"


def test_a_drill_opens_only_its_own_breaker(ledger):
    drill = ledger.drills.register(CLUSTER, NAMESPACE, 600)
    for _ in range(4):
        played(ledger, HARMED, drill=drill)
    assert blocked(ledger, drill=drill).drill == drill
    assert blocked(ledger) is None
    ledger.drills.end(drill, "example")
    assert ledger.breakers.all_open() == []
