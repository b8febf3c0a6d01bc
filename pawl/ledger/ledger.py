"""Everything that Pawl stores, in one PostgreSQL database."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from pawl.home import home
from pawl.ledger.audit import Audit
from pawl.ledger.database import Database
from pawl.ledger.drills import Drills
from pawl.ledger.embedded import EmbeddedServer
from pawl.ledger.halts import Halts
from pawl.ledger.incidents import Incidents
from pawl.ledger.journal import Journal
from pawl.ledger.locks import Locks
from pawl.ledger.migrate import migrate
from pawl.ledger.proposals import Proposals
from pawl.ledger.snapshots import Snapshots
from pawl.ledger.transactions import Transactions


class Ledger:
    def __init__(self, database: Database) -> None:
        migrate(database)
        self.database = database
        self.id = str(database.rows("SELECT id FROM identity")[0]["id"])
        self.audit = Audit(database)
        self.drills = Drills(database)
        self.halts = Halts(database)
        self.incidents = Incidents(database)
        self.journal = Journal(database)
        self.locks = Locks(database)
        self.proposals = Proposals(database)
        self.snapshots = Snapshots(database)
        self.transactions = Transactions(database)


@contextmanager
def open_ledger() -> Iterator[Ledger]:
    url = os.environ.get("PAWL_DATABASE_URL") or EmbeddedServer(home()).start()
    with closing(Database(url)) as database:
        yield Ledger(database)
