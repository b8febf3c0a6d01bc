"""Everything that Pawl stores, in one PostgreSQL database."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from pawl.home import home
from pawl.ledger.alerts import Alerts
from pawl.ledger.audit import Audit
from pawl.ledger.branches import Branches
from pawl.ledger.breakers import Breakers
from pawl.ledger.calls import Calls
from pawl.ledger.cases import Cases
from pawl.ledger.database import Database
from pawl.ledger.diagnoses import Diagnoses
from pawl.ledger.drills import Drills
from pawl.ledger.embedded import EmbeddedServer
from pawl.ledger.families import Families
from pawl.ledger.halts import EVERYWHERE, Halts
from pawl.ledger.incidents import Incidents
from pawl.ledger.jobs import Jobs
from pawl.ledger.journal import Journal
from pawl.ledger.listings import Listings
from pawl.ledger.locks import Locks
from pawl.ledger.migrate import migrate
from pawl.ledger.outbox import Outbox
from pawl.ledger.pauses import Pauses
from pawl.ledger.pictures import Pictures
from pawl.ledger.proposals import Proposals
from pawl.ledger.pruning import Pruning
from pawl.ledger.sightings import Sightings
from pawl.ledger.sign_ins import SignIns
from pawl.ledger.snapshots import Snapshots
from pawl.ledger.snoozes import Snoozes
from pawl.ledger.storms import Storms
from pawl.ledger.transactions import Transactions
from pawl.ledger.trust import Trust


class Ledger:
    """The entry point to everything that is stored. Creating one migrates the database."""

    def __init__(self, database: Database) -> None:
        migrate(database)
        self.database = database
        self.id = str(database.rows("SELECT id FROM identity")[0]["id"])
        self.alerts = Alerts(database)
        self.audit = Audit(database)
        self.branches = Branches(database)
        self.breakers = Breakers(database)
        self.calls = Calls(database)
        self.cases = Cases(database)
        self.diagnoses = Diagnoses(database)
        self.drills = Drills(database)
        self.families = Families(database)
        self.halts = Halts(database)
        self.incidents = Incidents(database)
        self.jobs = Jobs(database)
        self.journal = Journal(database)
        self.listings = Listings(database)
        self.locks = Locks(database)
        self.outbox = Outbox(database)
        self.pauses = Pauses(database)
        self.pictures = Pictures(database)
        self.proposals = Proposals(database)
        self.pruning = Pruning(database)
        self.sightings = Sightings(database)
        self.sign_ins = SignIns(database)
        self.snapshots = Snapshots(database)
        self.snoozes = Snoozes(database)
        self.storms = Storms(database)
        self.transactions = Transactions(database)
        self.trust = Trust(database)

    def clusters(self) -> list[str]:
        """Those that Pawl has worked on, or is serving."""
        tables = ("locks", "services", "incidents", "sightings", "halts", "snoozes")
        rows = self.database.rows(" UNION ".join(f"SELECT cluster FROM {table}" for table in tables))
        return sorted({row["cluster"] for row in rows} - {EVERYWHERE})


def database_url() -> str:
    return os.environ.get("PAWL_DATABASE_URL") or EmbeddedServer(home()).start()


@contextmanager
def open_ledger(connections: int = 4) -> Iterator[Ledger]:
    # Nobody else looks after the embedded server, and while it is down no change can be undone.
    restart = None if os.environ.get("PAWL_DATABASE_URL") else EmbeddedServer(home()).restart
    with closing(Database(database_url(), connections, restart)) as database:
        yield Ledger(database)
