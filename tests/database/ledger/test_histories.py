import json
import time
from contextlib import closing
from dataclasses import replace

import pytest

from pawl.domain.objects import Ref
from pawl.evidence.changes import object_changes
from pawl.ledger import backups, pruning
from pawl.ledger.database import Database
from pawl.ledger.ledger import Ledger
from tests.support import stored
from tests.support.home import empty_database
from tests.support.objects import NAMESPACE, configmap, evidence, ref, resource, workload
from tests.support.pawl import Pawl

TUNING, DAY = ref("ConfigMap", "tuning"), 86_400
AWKWARD = "a\0b \\u0000 \N{SNOWMAN}"


def load(ledger, uid="uid", **more):
    return ledger.histories.load("east", NAMESPACE, uid, **more)


def read(ledger, *objects, days_ago=0, good=False, loaded=None):
    found = evidence(*objects)
    found = replace(found, view=replace(found.view, taken_at=time.time() - days_ago * DAY))
    history = ledger.histories.record(loaded or load(ledger), found).history
    if good:
        at = found.view.taken_at
        present = [replace(versions[-1], healthy_at=at, good_at=at) for versions in history.versions.values()]
        ledger.histories.note_health("east", NAMESPACE, present)
    return history


def tuning(page):
    return configmap("tuning", {"page": page})


def pages(ledger, **more):
    return [each.obj and each.obj["data"]["page"] for each in load(ledger, **more).history.versions.get(TUNING, [])]


def test_versions_of_any_kind_come_back_as_they_were_and_only_changes_add_one(ledger):
    custom = resource("Service", "index", spec={"size": 1}) | {"apiVersion": "serving.test/v1"}
    others = custom, resource("ValidatingWebhookConfiguration", "policy", webhooks=[]), workload("index")
    for page in ("20", "20", AWKWARD):
        history = read(ledger, tuning(page), *others)
    assert load(ledger).history == history
    assert (pages(ledger), len(history.objects)) == (["20", AWKWARD], 5)


def test_a_namespace_that_was_made_again_and_another_cluster_have_their_own(ledger):
    read(ledger, tuning("20"))
    assert not load(ledger, "another uid").history.versions
    assert not ledger.histories.load("west", NAMESPACE, "uid").history.versions


def test_a_reading_that_another_overtook_is_not_stored(ledger):
    read(ledger, tuning("1"))
    slow = load(ledger)
    read(ledger, tuning("2"))
    read(ledger, loaded=slow)
    assert pages(ledger) == ["1", "2"]


def test_the_last_good_version_is_loaded_however_many_follow_it(ledger):
    for page in "12345":
        read(ledger, tuning(page), good=page == "2")
    assert (pages(ledger, older_bytes=0), load(ledger, older_bytes=0).history.left_out) == (["2", "5"], 3)
    assert load(ledger, older_bytes=0).history.last_good(TUNING)["data"] == {"page": "2"}


@pytest.mark.parametrize(
    ("readings", "kept"),
    [
        pytest.param([("1", 90, True), ("2", 80, True), ("3", 70, False), ("4", 60, False)], ["2", "4"], id="old"),
        pytest.param([("1", 90, True), ("2", 10, True)], ["1", "2"], id="replaced lately"),
        pytest.param([("1", 90, True), ("2", 80, False), (None, 10, True)], ["1", "2", None], id="deleted lately"),
        pytest.param([("1", 90, True), (None, 60, True)], [], id="deleted long ago"),
        pytest.param([("1", 90, False), (None, 60, False)], [], id="never good"),
        pytest.param([("1", 90, True), (None, 60, False)], ["1", None], id="deleted, and still needed"),
    ],
)
def test_pruning_keeps_the_last_good_version_and_what_is_recent(ledger, readings, kept):
    for page, days_ago, good in readings:
        read(ledger, *([tuning(page)] if page else []), days_ago=days_ago, good=good)
    assert ledger.pruning.versions("west", 30) == 0
    assert (ledger.pruning.versions(None, 30), pages(ledger)) == (len(readings) - len(kept), kept)


def test_an_object_that_is_rewritten_all_the_time_is_pruned_by_size(ledger, monkeypatch):
    monkeypatch.setattr(pruning, "BYTES_PER_OBJECT", 25_000)
    for page in "12345":
        read(ledger, tuning(page * 10_000), good=page == "1")
    ledger.pruning.versions("east", 30)
    assert [page[0] for page in pages(ledger)] == ["1", "4", "5"]


def test_a_namespace_loses_its_history_only_long_after_it_was_made_again(ledger):
    read(ledger, tuning("1"), days_ago=60)
    ledger.pruning.versions(None, 30)
    assert pages(ledger) == ["1"]
    read(ledger, tuning("2"), loaded=load(ledger, "new"))
    ledger.pruning.versions(None, 30)
    assert (pages(ledger), pages(ledger, uid="new")) == ([], ["2"])


def test_the_last_releases_snapshots_become_good_versions(database_url, tmp_path):
    old = Pawl(tmp_path, "/nonexistent", database_url, "default")
    stored.load(stored.DIRECTORY / "schema-6.sql.gz", old)
    [released] = old.sql("SELECT * FROM snapshots")
    metadata = {"name": "tuning", "namespace": NAMESPACE, "labels": {}, "annotations": {}, "ownerReferences": []}
    awkward = tuning(AWKWARD) | {"metadata": metadata}
    with closing(Database(database_url)) as database:
        snapshot = {"taken_at": 9, "objects": [awkward], "held_back": {"configmap/tuning": 5}}
        database.rows("INSERT INTO snapshots VALUES ('east', %s, 'uid', %s)", NAMESPACE, json.dumps(snapshot))
        ledger = Ledger(database)

        history = ledger.histories.load(released["cluster"], released["namespace"], released["namespace_uid"]).history
        objects, taken_at = released["snapshot"]["objects"], released["snapshot"]["taken_at"]
        assert objects
        assert [history.last_good(Ref.of(obj)) for obj in objects] == objects
        assert {versions[0].good_at for versions in history.versions.values()} == {taken_at}
        assert [own.write.target.name for own in history.own_writes] == ["site"]

        history = load(ledger).history
        assert (history.last_good(TUNING), history.last_good_version(TUNING).good_at) == (awkward, 5)
        edits = object_changes(replace(evidence(tuning("0")), history=history))
        assert [(change.old, change.new) for edit in edits for change in edit.changes] == [(AWKWARD, "0")]


def test_a_backup_restores_every_version_with_its_health(ledger, database_url, tmp_path):
    read(ledger, tuning(AWKWARD), good=True)
    history = read(ledger, tuning("0"))
    backups.dump(database_url, tmp_path / "backup", print)
    with empty_database() as url:
        backups.restore(url, tmp_path / "backup")
        with closing(Database(url)) as database:
            restored = Ledger(database)
            assert (load(restored).history, history.last_good(TUNING)["data"]) == (history, {"page": AWKWARD})
            read(restored, tuning("1"), loaded=load(restored, "a new namespace"))
