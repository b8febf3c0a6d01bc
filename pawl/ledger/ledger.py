"""Everything that Pawl stores, in one PostgreSQL database."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from pawl.home import home
from pawl.ledger.alerts import Alerts
from pawl.ledger.audit import Audit
from pawl.ledger.cases import Cases, Diagnoses
from pawl.ledger.charts import IncidentCharts
from pawl.ledger.database import Database
from pawl.ledger.drills import Drills
from pawl.ledger.embedded import EmbeddedServer
from pawl.ledger.episodes import Episodes
from pawl.ledger.forks import Branches, ForkTrees
from pawl.ledger.histories import Histories
from pawl.ledger.holds import EVERYWHERE, Halts, Pauses, Snoozes, Storms
from pawl.ledger.incident_search import IncidentSearch
from pawl.ledger.incidents import Incidents
from pawl.ledger.journal import Journal, Transactions
from pawl.ledger.locks import Locks
from pawl.ledger.observed_states import ObservedStates
from pawl.ledger.outbox import Outbox, Pages
from pawl.ledger.outcomes import Breakers, TrackRecords
from pawl.ledger.proposals import Proposals
from pawl.ledger.pruning import Pruning
from pawl.ledger.pull_requests import PullRequests
from pawl.ledger.queue import JobQueue
from pawl.ledger.responders import Responders
from pawl.ledger.schema import migrate
from pawl.ledger.sessions import SignIns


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
        self.pages = Pages(database)
        self.cases = Cases(database)
        self.diagnoses = Diagnoses(database)
        self.drills = Drills(database)
        self.episodes = Episodes(database)
        self.fork_trees = ForkTrees(database)
        self.halts = Halts(database)
        self.histories = Histories(database)
        self.incidents = Incidents(database)
        self.jobs = JobQueue(database)
        self.journal = Journal(database)
        self.incident_search = IncidentSearch(database)
        self.locks = Locks(database)
        self.outbox = Outbox(database)
        self.pauses = Pauses(database)
        self.charts = IncidentCharts(database)
        self.proposals = Proposals(database)
        self.pruning = Pruning(database)
        self.pull_requests = PullRequests(database)
        self.responders = Responders(database)
        self.observed_states = ObservedStates(database)
        self.sign_ins = SignIns(database)
        self.snoozes = Snoozes(database)
        self.storms = Storms(database)
        self.transactions = Transactions(database)
        self.track_records = TrackRecords(database)

    def clusters(self) -> list[str]:
        """The clusters that Pawl has worked on, or is serving."""
        tables = ("locks", "services", "incidents", "sightings", "halts", "snoozes")
        rows = self.database.rows(" UNION ".join(f"SELECT cluster FROM {table}" for table in tables))
        return sorted({row["cluster"] for row in rows} - {EVERYWHERE})

    def has_seen(self, cluster: str, namespace: str) -> bool:
        """Whether Pawl has ever read, worked on or held a drill in a namespace. The cluster `*` is any."""
        tables = ("histories", "incidents", "drills")
        seen = (f"SELECT 1 FROM {table} WHERE %s IN (cluster, '*') AND namespace = %s" for table in tables)
        return bool(self.database.rows(f"{' UNION ALL '.join(seen)} LIMIT 1", *[cluster, namespace] * len(tables)))


def database_url() -> str:
    return os.environ.get("PAWL_DATABASE_URL") or EmbeddedServer(home()).start()


@contextmanager
def open_ledger(connections: int = 4) -> Iterator[Ledger]:
    # Nobody else looks after the embedded server, and while it is down no change can be undone.
    restart = None if os.environ.get("PAWL_DATABASE_URL") else EmbeddedServer(home()).restart
    with closing(Database(database_url(), connections, restart)) as database:
        yield Ledger(database)
