"""Types the README's and the quick start's commands, in order, against a namespace with a fault."""

from tests.support import apps, manual

PAGES = (manual.ROOT / "README.md", manual.ROOT / "docs" / "quick-start.md")
NEED_MORE_THAN_A_CLUSTER = {"serve", "demo", "completion"}


def test_the_first_commands_work_as_they_are_written(lab, pawl, monkeypatch, tmp_path):
    apps.site_with_wrong_port(lab, pawl.namespace)
    monkeypatch.chdir(tmp_path)
    ours = {"shop": pawl.namespace}
    typed = dict.fromkeys(tuple(words) for page in PAGES for words in manual.commands(page))
    statuses = {
        " ".join(words): pawl(*(ours.get(word, word) for word in words)).status
        for words in typed
        if not NEED_MORE_THAN_A_CLUSTER & set(words)
    }

    assert {command: status for command, status in statuses.items() if status not in (0, 3)} == {}
    assert [statuses[command] for command in ("diagnose -A", "init -n shop", "doctor -n shop", "run -n shop")] == [
        3,
        0,
        0,
        3,
    ]
    assert [row["state"] for row in pawl.sql("SELECT state FROM proposals")] == ["pending"]
    assert not apps.writes_by_pawl(lab, pawl.namespace)
