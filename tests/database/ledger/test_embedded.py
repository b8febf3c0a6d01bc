"""Pawl's own PostgreSQL, each in a home of its own."""

import os
import stat
import subprocess
import tempfile
from pathlib import Path

import psutil
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from pawl.domain.errors import LedgerError
from pawl.ledger.embedded import EmbeddedServer
from pawl.ledger.ledger import open_ledger


@pytest.fixture
def home(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("h") / getattr(request, "param", "home")
    yield path
    EmbeddedServer(path).stop()


def ask(url, query):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.fetchone()[0] if cursor.description else None


def test_commands_share_one_private_server_whose_data_outlives_it(home, race):
    (home / "postgres/new/left-by-a-crash").mkdir(parents=True, mode=0o700)
    (home / "postgres").chmod(0o700)
    url, *others = race(*(EmbeddedServer(home).start for _ in range(3)))
    assert others == [url, url]
    assert ask(url, "SHOW listen_addresses") == ""
    assert os.getpgid(ask(url, "SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)::int")) != os.getpgrp()
    ask(url, "CREATE TABLE kept AS SELECT 7")
    assert [EmbeddedServer(home).stop() for _ in range(2)] == [True, False]
    assert ask(EmbeddedServer(home).start(), "TABLE kept") == 7


@pytest.mark.parametrize(
    "home", ["my home", "it's é $HOME/" + "long" * 40], indirect=True, ids=["spaces", "long, with quotes"]
)
def test_an_awkward_home(home):
    url = EmbeddedServer(home).start()
    sockets = Path(conninfo_to_dict(url)["host"])
    assert (ask(url, "SELECT 1"), stat.S_IMODE(sockets.stat().st_mode)) == (1, 0o700)
    EmbeddedServer(home).stop()
    assert sockets.is_relative_to(home) or not sockets.exists()


@pytest.mark.parametrize("home", ["long" * 40], indirect=True, ids=["long"])
def test_a_command_with_another_temporary_directory_finds_the_running_server(home, tmp_path, monkeypatch):
    EmbeddedServer(home).start()
    with monkeypatch.context() as patched:
        patched.setattr(tempfile, "tempdir", str(tmp_path))
        assert ask(EmbeddedServer(home).start(), "SELECT 1") == 1


def test_a_process_that_got_the_servers_id_after_a_reboot_is_not_the_server(home):
    EmbeddedServer(home).start()
    lock_file = home / "postgres/data/postmaster.pid"
    details = lock_file.read_text().partition("\n")[2]
    EmbeddedServer(home).stop()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        lock_file.write_text(f"{bystander.pid}\n{details}")
        assert ask(EmbeddedServer(home).start(), "SELECT 1") == 1
        assert bystander.poll() is None


def test_files_that_a_power_cut_left_damaged(home):
    server, data = EmbeddedServer(home), home / "postgres/data"
    server.start()
    for junk in (b"\0" * 90, b"\xff\xfe\n", b"9" * 30, b""):
        server.stop()
        (data / "postmaster.pid").write_bytes(junk)
        assert not server.is_running()
        assert ask(server.start(), "SELECT 1") == 1
    server.stop()
    (data / "PG_VERSION").write_bytes(b"\0\0\0")
    with pytest.raises(LedgerError, match="PG_VERSION is damaged"):
        server.start()


def test_a_process_restarts_the_server_when_it_dies_and_keeps_its_lock(home, monkeypatch):
    monkeypatch.setenv("PAWL_HOME", str(home))
    with open_ledger() as ledger, ledger.locks.acquire("east", "cluster", 60, patience=0, waiting=print) as lock:
        killed = psutil.Process(int((home / "postgres/data/postmaster.pid").read_text().partition("\n")[0]))
        children = killed.children()
        killed.kill()
        psutil.wait_procs(children, timeout=2)
        lock.check()
        assert EmbeddedServer(home).is_running()
        assert ledger.locks.held() == [("east", "cluster")]


def test_a_deleted_database_is_not_replaced_by_an_empty_one_under_a_running_process(home):
    with pytest.raises(LedgerError, match="has been deleted"):
        EmbeddedServer(home).restart()


def test_a_home_that_is_a_file(home):
    home.write_text("")
    with pytest.raises(LedgerError, match="cannot keep the database"):
        EmbeddedServer(home).start()
