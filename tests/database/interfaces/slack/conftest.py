from contextlib import ExitStack, closing
from http.server import ThreadingHTTPServer

import pytest

from pawl.config import Config
from pawl.interfaces.slack import app, client
from pawl.interfaces.slack.app import connect_slack
from pawl.ledger.database import Database
from pawl.ledger.ledger import Ledger
from pawl.service.controller.context import ControllerContext
from pawl.service.controller.notifier import Notifier
from pawl.service.options import Options
from tests.support.loopback import Handler
from tests.support.slack.incidents import CLUSTER, Trouble
from tests.support.slack.people import PATIENCE, Person, until
from tests.support.slack.stand_in import ADA, BEN, running, settings_for, stand_in
from tests.support.slack.transports import SignedHttp, sockets_of

POST_EVERY = 0.02


class Linked:
    """The service's side of Slack. Notices go out only when a test says so."""

    def __init__(self, database, slack, directory, way_in):
        self.database, self.slack, self.stack = database, slack, ExitStack()
        config = Config(cluster_id=CLUSTER, service={"slack": settings_for(slack, directory, way_in)})
        self.controller = ControllerContext(Options(), config, CLUSTER, None, None, Ledger(database), Ledger(database))

    def start(self):
        self.link = self.stack.enter_context(connect_slack(self.controller, self.controller.settings.slack))
        self.notifier = Notifier(self.controller, self.link.destination)
        return self

    def stop(self):
        """Also waits for every click to be dealt with."""
        self.stack.close()

    def try_to_deliver(self):
        """Without waiting out a back-off. True if nothing is left."""
        self.database.rows("UPDATE deliveries SET due_at = now() WHERE delivered_at IS NULL")
        while self.notifier.drain():
            pass
        return self.controller.ledger.outbox.undelivered(self.notifier.name)[0] == 0

    def deliver(self):
        until(self.try_to_deliver, "every notice to arrive")

    def card(self, trouble):
        self.deliver()
        [card] = [each for each in self.slack.top_level if f"pawl show {trouble.id}" in each.words]
        return card

    def thread(self, trouble):
        return self.slack.replies_to(self.card(trouble))


class _RequestUrl(Handler):
    def do_POST(self):
        body = self.read_body()
        status, headers, text = self.server.pawl.link.http_handler(body, dict(self.headers))
        self.reply(status, text.encode(), headers)


@pytest.fixture
def database(database_url):
    with closing(Database(database_url, 8)) as database:
        yield database


@pytest.fixture
def ledger(database):
    return Ledger(database)


@pytest.fixture
def slack(monkeypatch):
    monkeypatch.setattr(client, "PAUSE_BETWEEN_POSTS", POST_EVERY)
    monkeypatch.setattr(client, "TIMEOUT", PATIENCE)
    monkeypatch.setattr(app, "PING_EVERY", PATIENCE)
    with stand_in(POST_EVERY) as workspace:
        yield workspace


@pytest.fixture
def way_in():
    return "signing_secret"


@pytest.fixture
def unstarted(database, slack, tmp_path, way_in):
    linked = Linked(database, slack, tmp_path, way_in)
    yield linked
    linked.stop()


@pytest.fixture
def sockets(slack):
    with sockets_of(slack) as sockets:
        yield sockets


@pytest.fixture
def pawl(unstarted, way_in, request):
    if way_in == "app_token":
        sockets = request.getfixturevalue("sockets")
        unstarted.start()
        until(lambda: sockets.open, "Pawl to connect")
        return unstarted
    return unstarted.start()


@pytest.fixture
def transport(pawl, way_in, request):
    if way_in == "app_token":
        yield request.getfixturevalue("sockets")
        return
    with running(ThreadingHTTPServer(("127.0.0.1", 0), _RequestUrl)) as server:
        server.pawl = pawl
        yield SignedHttp(f"http://127.0.0.1:{server.server_port}/slack/events")


@pytest.fixture
def ada(slack, transport):
    return Person(slack, transport, "ada", ADA)


@pytest.fixture
def ben(slack, transport):
    return Person(slack, transport, "ben", BEN)


@pytest.fixture
def trouble(pawl, ledger):
    return Trouble(ledger)
