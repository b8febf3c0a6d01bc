"""The applications that the suite mutates, and how each is installed through a team's pipeline."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from random import Random

from pawl.domain.errors import UsageError
from pawl.domain.objects import Json
from pawl.drills.application import Application
from pawl.drills.bench.fixture import Fixture, name_of
from pawl.drills.boxoffice import application as boxoffice
from pawl.drills.courier import COURIER
from pawl.drills.field.application import BEHIND_HAPROXY
from pawl.drills.field.installation import Installation, apply
from pawl.drills.kinds.routing import behind_an_ingress_controller
from pawl.drills.lab import images
from pawl.drills.mutants.api import Api
from pawl.drills.mutants.edits import Manifests
from pawl.drills.mutants.shipping import Pipeline
from pawl.drills.mutants.symptoms import Examiner
from pawl.drills.shop.application import SHOP

Ship = Callable[[Fixture], None]

KIOSK = replace(
    behind_an_ingress_controller(),
    name="kiosk",
    manifests=(Path(__file__).with_name("kiosk"),),
    choose=lambda _: {"image": images.SHOP},
    neighbours=("stock",),
    owns_neighbours=True,
)
"""An Ingress, a CronJob that needs RBAC, and a service in a second namespace. Traefik itself is not mutated."""


@lru_cache(maxsize=32)
def _rendered(application: Application, values: tuple[tuple[str, str], ...], namespace: str) -> list[Json]:
    return application.render(dict(values), namespace)


def _ship(fixture: Fixture, ship: Ship) -> None:
    ship(fixture)


def _install_field(fixture: Fixture, ship: Ship) -> None:
    Installation(ship=ship).deploy(fixture)


def _install_kiosk(fixture: Fixture, ship: Ship) -> None:
    for step in filter(None, (KIOSK.deploy, ship)):
        step(fixture)


@dataclass(frozen=True)
class MutableApplication:
    name: str
    application: Application
    install: Callable[[Fixture, Ship], None] = _ship
    """Sets up whatever the manifests need around them, and ships them with the function that it is given."""
    patience: float = 25
    """Seconds that a pod may take to become ready."""
    memory: float = 0
    """Seconds for which its entry goes on reporting a failure that has ended."""
    held_out: bool = False
    """Nothing may be tuned or fitted on it."""

    def values(self, seed: int) -> dict[str, str]:
        return self.application.choose(Random(f"{seed}/{self.name}"))

    def manifests(self, values: dict[str, str], namespace: str) -> Manifests:
        """The objects that the team ships, which are all but the load generator's and the cluster's volumes."""
        rendered = _rendered(self.application, tuple(values.items()), namespace)
        return {name_of(obj): obj for obj in rendered if not self._is_fixed(obj, values)}

    def shipped_by(self, tool: str) -> Application:
        def ship(fixture: Fixture) -> None:
            rendered = self.application.render(fixture.values, fixture.namespace)
            if fixed := [obj for obj in rendered if self._is_fixed(obj, fixture.values)]:
                apply(fixture, *fixed)
            Pipeline(Api(fixture), tool).ship(self.manifests(fixture.values, fixture.namespace))

        return replace(self.application, deploy=lambda fixture: self.install(fixture, ship))

    def examiner(self, fixture: Fixture) -> Examiner:
        manifests = self.manifests(fixture.values, fixture.namespace).values()
        cron_jobs = [obj for obj in manifests if obj["kind"] == "CronJob"]
        return Examiner(Api(fixture), self.memory, self.patience, cron_jobs)

    def _is_fixed(self, obj: Json, values: dict[str, str]) -> bool:
        customers = values.get(self.application.customers)
        is_customers = bool(customers) and f"{obj['metadata']['name']}-".startswith(f"{customers}-")
        return is_customers or obj["kind"] == "PersistentVolume"


APPLICATIONS = (
    MutableApplication("shop", SHOP),
    MutableApplication("courier", COURIER, patience=35),
    MutableApplication("field", BEHIND_HAPROXY, _install_field, patience=40, memory=6),
    MutableApplication("boxoffice", boxoffice.BOX_OFFICE, boxoffice.install, memory=6, held_out=True),
)
"""The suite takes its mutants from these in turn."""
ON_REQUEST = (MutableApplication("kiosk", KIOSK, _install_kiosk, patience=15),)
"""Only `--application` selects these. They widen what the ranking is fitted on."""


def application_named(name: str) -> MutableApplication:
    known = {each.name: each for each in (*APPLICATIONS, *ON_REQUEST)}
    if name not in known:
        raise UsageError(f"there is no application {name[:80]!r}: choose from {', '.join(known)}")
    return known[name]
