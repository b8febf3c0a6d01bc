"""The names, ports and passwords of one installation."""

from random import Random

from pawl.drills.lab.images import COURIER_GOOD

# For each role, the names that its workload and its Service may have.
NAMES = {
    "gateway": (("edge-proxy", "api-gateway", "front-door", "web-router"), ("public-api", "www", "portal", "entry")),
    "booking": (
        ("booking-api", "shipment-api", "consignment-app", "parcel-desk"),
        ("bookings", "shipments", "consignments", "orders"),
    ),
    "rating": (("rate-engine", "quote-server", "tariff-calc", "pricer"), ("rates", "quotes", "pricing", "fares")),
    "database": (("valkey", "kv-primary", "parcel-db", "datastore"), ("kv", "db", "records", "keyspace")),
    "journal": (("journal", "custody-log", "audit-trail", "waybill-log"), ("commits", "custody", "trail", "entries")),
}
OTHER_NAMES = {
    "customers": ("traffic-sim", "synthetic-senders", "shipper-sim", "demand-driver"),
    "worker": ("label-worker", "print-runner", "docket-maker", "barcode-consumer"),
    "sidecar": ("stats-exporter", "metrics-relay", "telemetry"),
    "init": ("wait-for-db", "await-deps", "preflight"),
    "depots": ("depot-map", "service-areas", "hub-coverage"),
    "account": ("depot-reader", "coverage-client", "area-lookup"),
    "shared_config": ("platform-env", "common-settings", "backend-env"),
    "claim": ("parcel-data", "db-storage", "kv-volume"),
    "queue": ("queue:labels", "queue:print", "queue:dockets"),
    "booking_user": ("booking_rw", "shipments_app", "desk_svc"),
    "rating_user": ("rating_ro", "quotes_app", "tariff_svc"),
    "worker_user": ("labels_rw", "printer_app", "docket_svc"),
}
LISTENERS = ("customers", "gateway", "sidecar", "booking", "rating", "worker", "database", "journal")
LOGINS = ("admin", "booking", "rating", "worker")


def choose(random: Random) -> dict[str, str]:
    values = {role: random.choice(names) for role, names in OTHER_NAMES.items()}
    for role, (workloads, services) in NAMES.items():
        values |= {role: random.choice(workloads), f"{role}_service": random.choice(services)}
    ports = random.sample(range(7000, 9900), len(LISTENERS))
    values |= {f"{role}_port": str(port) for role, port in zip(LISTENERS, ports, strict=True)}
    values |= {f"{login}_password": random.randbytes(10).hex() for login in LOGINS}
    values["image"], values["other_image"] = random.sample(COURIER_GOOD, 2)
    values["volume"] = f"vol-{random.randbytes(4).hex()}"
    return {**values, "booking_extra_env": ""}


def choose_with_quorum(random: Random) -> dict[str, str]:
    values = choose(random)
    members = [f"{values['journal']}-{ordinal}" for ordinal in random.sample(range(3), 3)]
    values |= dict(zip(("leader", "follower", "other_follower"), members, strict=True))
    return {**values, "booking_extra_env": f"- configMapRef: {{name: {values['journal']}-client}}"}
