"""Forks of a run that a release stored, through the API and the console."""

import pytest

from tests.database.interfaces.api.conftest import cut_off
from tests.support import stored
from tests.support.console import Client
from tests.support.service import TOKEN, Service

SECRET = "hunter22x"


@pytest.fixture
def resolved(tmp_path, database_url):
    """A service, and the id of an incident that was repaired."""
    with cut_off(tmp_path, database_url) as pawl:
        namespace = stored.load(stored.DIRECTORY / "schema-6.sql.gz", pawl)["resolved"]
        [incident] = pawl.sql("SELECT id FROM incidents WHERE namespace = %s", namespace)
        yield Service(pawl), incident["id"]


def test_a_fork_restores_its_checkpoint_and_shows_no_credential_of_its_hint(resolved):
    service, parent = resolved
    receipt = service.post(f"incidents/{parent}/branches", hint=f"site DB_PASSWORD={SECRET}", only=[])
    branch = receipt["branch"]
    assert [gate["holds"] for gate in receipt["gates"][:2]] == [True, True]

    [forked] = service.items(f"incidents/{branch}/checkpoints")
    assert forked["output"]["edit"] == {"hint": "site DB_PASSWORD=[hidden]", "only": []}
    original, fork = service.items(f"incidents/{branch}/branches")
    assert ("made_by" in original, fork["parent"], fork["edit"]) == (False, parent, ["hint", "only"])

    console = Client(service.url).sign_in(TOKEN)
    paths = [f"{parent}/run", *(f"{branch}/{tab}" for tab in ("run", "branches", "receipt", f"compare?other={parent}"))]
    pages = [console.get(f"/incidents/{path}") for path in paths]
    assert {(page.status_code, SECRET in page.text) for page in pages} == {(200, False)}
