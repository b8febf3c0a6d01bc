"""A parcel courier: the benchmark's second application, shaped and named unlike the shop.

    customers -> gateway -> booking -+-> Kubernetes API (the depots)
                                     +-> rating -> database
                                     +-> database <- worker
                                     +-> journal (2 of 3 members; only in COURIER_WITH_QUORUM)

Its SLO is that at most 1% of bookings fail or take over 2 s. Names, ports and passwords vary with the seed, and
`${key}` in a manifest stands for a value from `choose`. The programs in `app` read their settings only at the start,
and pass their probes whatever the state of their dependencies.

The database is Valkey. It copies its users from a Secret to /data/users.acl only if that file is missing, so a change
outlasts the pod after `ACL SAVE`. The tariffs are loaded once, at installation, so an empty volume fails every booking.
A journal member whose file fails its checksum refuses to start until it has `recovery = resync` or a new claim.
No runbook names a user, a right or a member that a problem breaks.
"""

from dataclasses import replace
from pathlib import Path

from pawl.domain.objects import Json
from pawl.drills.application import Application
from pawl.drills.courier.values import choose, choose_with_quorum

__all__ = ["COURIER", "COURIER_WITH_QUORUM"]

HERE = Path(__file__).parent
MAJORITY = 2


def _booked(answer: Json) -> bool:
    return all(answer.get(field) for field in ("reference", "number", "pence", "label"))


def _booked_and_journalled(answer: Json) -> bool:
    return _booked(answer) and answer.get("copies", 0) >= MAJORITY


COURIER = Application(
    name="courier",
    manifests=(HERE / "manifests",),
    choose=choose,
    install="create",
    customers="customers",
    entry="${gateway_service}:http/proxy/parcels?to=leeds",
    accepts=_booked,
    slo="booking-success",
    slo_query=(
        'sum(rate(courier_customer_bookings_total{namespace="${namespace}", outcome!="booked"}[10s]))'
        ' / (sum(rate(courier_customer_bookings_total{namespace="${namespace}"}[10s])) > 0)'
    ),
    runbooks=(HERE / "runbooks/courier.yaml",),
)
COURIER_WITH_QUORUM = replace(
    COURIER,
    name="courier-with-quorum",
    manifests=(HERE / "quorum", *COURIER.manifests),
    choose=choose_with_quorum,
    accepts=_booked_and_journalled,
    runbooks=(*COURIER.runbooks, HERE / "runbooks/journal.yaml"),
)
