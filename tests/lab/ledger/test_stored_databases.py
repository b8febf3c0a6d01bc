"""What an earlier release stored opens whole, and its unfinished business is finished. Never rewrite these files."""

import pytest

from pawl.drills import shop
from pawl.ledger.schema import migrations
from tests.support import apps, stored
from tests.support.marks import first_by_default
from tests.support.steering import standing

RELEASES = sorted(stored.DIRECTORY.glob("*.sql.gz"))


def test_there_is_one_for_this_schema():
    assert f"schema-{max(migrations())}.sql.gz" in [path.name for path in RELEASES], stored.__doc__


def rows_in(pawl, columns):
    return {table: sorted(map(str, pawl.sql(f"SELECT {names} FROM {table}"))) for table, names in columns.items()}


@pytest.mark.parametrize("path", first_by_default(RELEASES), ids=lambda path: path.name)
def test_the_open_journal_is_undone_and_the_waiting_approval_is_carried_out(lab, pawl, path, request):
    live = {}
    for role in ("waiting", "open"):
        namespace = stored.new_namespace(lab)
        request.addfinalizer(lambda namespace=namespace: shop.remove(lab, namespace))
        live[role] = stored.identities(lab, namespace)
    apps.set_target_port(lab, live["open"][0], 7000, manager="pawl")
    places = stored.load(path, pawl, live)
    pawl.config |= stored.SETTINGS
    listed = """SELECT table_name AS name, string_agg(quote_ident(column_name), ', ') AS columns
                FROM information_schema.columns WHERE table_schema = 'pawl' AND table_name NOT LIKE '%%migrations'
                GROUP BY 1"""
    columns = {table["name"]: table["columns"] for table in pawl.sql(listed)}
    # Schema 7 turns each object of a snapshot into a good version, and leaves every other row as it is.
    good = "SELECT object FROM versions WHERE good_at IS NOT NULL"
    snapshots = "SELECT json_array_elements(snapshot -> 'objects') AS object FROM snapshots"
    known_good = sorted(map(str, pawl.sql(snapshots if columns.pop("snapshots", None) else good)))
    before = rows_in(pawl, columns)

    status = pawl("status", "--json").json
    assert rows_in(pawl, columns) == before
    assert known_good
    assert sorted(map(str, pawl.sql(good))) == known_good
    incidents = {each["namespace"]: each["id"] for each in status["incidents"]}
    resolved = incidents[places["resolved"]]
    assert [attempt["state"] for attempt in pawl("show", resolved, "--json").json["attempts"]] == ["committed"]
    assert [each["node"] for each in pawl("checkpoints", resolved, "--json").json["items"]][-3:] == [
        "commit",
        "detect",
        "close",
    ]

    fork = pawl("fork", resolved, "--json").json
    assert "state" not in standing(fork)[1]

    assert [each["state"] for each in pawl("recover", "--json").json["transactions"]] == ["undone"]
    assert apps.target_port(lab, places["open"]) == 7001

    [waiting] = status["proposals"]
    approved = pawl("approve", waiting["id"], "--json")
    assert (approved.json["outcome"], approved.endings) == ("resolved", [("recovered", "committed")])
    assert pawl.sql("SELECT state FROM proposals WHERE id = %s", waiting["id"]) == [{"state": "used"}]
    apps.await_answer(lab, places["waiting"])
