"""The real service, PostgreSQL and Chromium, with a cluster that never answers."""

from contextlib import ExitStack, closing

import pytest

from pawl.ledger.database import Database
from pawl.ledger.ledger import Ledger
from tests.database.interfaces.api.conftest import ROLES, cut_off
from tests.support.console import Client, chromium, tab
from tests.support.home import empty_database
from tests.support.service import Service

KEPT = ("identity", "migrations", "sign_ins", "services")


@pytest.fixture(scope="session")
def running(tmp_path_factory):
    directory = tmp_path_factory.mktemp("console")
    for role in ROLES:
        (directory / role).write_text(f"secret-of-the-{role}")
    named = [{"name": role, "roles": [role], "secret": {"file": str(directory / role)}} for role in ROLES]
    with empty_database() as url, cut_off(directory, url) as pawl, closing(Database(url)) as database:
        # It is on duty for another cluster, so that its workers leave the tests' incidents as they are.
        pawl.config["cluster_id"] = "west"
        service = Service(pawl, tokens=named)
        service.ledger = Ledger(database)
        yield service


@pytest.fixture
def service(running):
    """Its ledger is empty."""
    tables = running.ledger.database.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'pawl'")
    emptying = [f"DELETE FROM {row['tablename']}" for row in tables if row["tablename"] not in KEPT]
    running.ledger.database.rows("; ".join(["SET LOCAL session_replication_role = replica", *emptying]))
    yield running
    assert [line for line in running.log if "exc_info" in line] == []


@pytest.fixture
def ledger(service):
    return service.ledger


@pytest.fixture
def client(service):
    return lambda role="admin": Client(service.url).sign_in(f"secret-of-the-{role}")


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser, service, client):
    """Opens a page of the console, signed in."""
    with ExitStack() as stack:

        def opened(path, role="approver", **options):
            page = stack.enter_context(tab(browser, service.url, **options))
            for cookie in client(role).cookies if role else []:
                page.context.add_cookies([{"name": cookie.name, "value": cookie.value, "url": service.url}])
            page.goto(f"/console{path}")
            return page

        yield opened
