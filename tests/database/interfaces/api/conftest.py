"""The real service and real PostgreSQL, with a cluster that never answers."""

import socket
from contextlib import closing, contextmanager

import pytest

from pawl.ledger.database import Database
from pawl.ledger.ledger import Ledger
from tests.support.home import empty_database
from tests.support.objects import NAMESPACE
from tests.support.past import CLUSTER
from tests.support.pawl import Pawl
from tests.support.proxy import write_kubeconfig
from tests.support.service import Service

ROLES = ("sender", "viewer", "approver", "admin")


@contextmanager
def cut_off(directory, database_url):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        kubeconfig = write_kubeconfig(
            directory / "kubeconfig", {"server": f"http://127.0.0.1:{deaf.getsockname()[1]}"}, {}
        )
        pawl = Pawl(directory, kubeconfig, database_url, NAMESPACE)
        pawl.config["cluster_id"] = CLUSTER
        try:
            yield pawl
        finally:
            pawl.kill_leftovers()


@pytest.fixture
def pawl(tmp_path, database_url):
    with cut_off(tmp_path, database_url) as runner:
        yield runner


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """It has a token for each role, in `tokens`, and its ledger is `ledger`."""
    directory = tmp_path_factory.mktemp("service")
    tokens = {role: f"secret-of-the-{role}" for role in ROLES}
    for role, secret in tokens.items():
        (directory / role).write_text(f"\ufeff{secret}\r\n", "utf-8")
    named = [{"name": role, "roles": [role], "secret": {"file": str(directory / role)}} for role in ROLES]
    with empty_database() as url, cut_off(directory, url) as pawl, closing(Database(url)) as database:
        running = Service(pawl, tokens=named)
        running.tokens, running.ledger = tokens, Ledger(database)
        yield running
