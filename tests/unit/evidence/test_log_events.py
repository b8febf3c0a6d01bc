"""Lines in each format, and the events that they make up. These lines are written for the tests."""

import json

import pytest

from pawl.evidence.logs.events import LONGEST_LINE, events_in
from tests.support.logs import logs_of, stamped

PYTHON = """Traceback (most recent call last):
  File "/app/store.py", line 4, in load
    return socket.create_connection(address)
ConnectionRefusedError: [Errno 111] Connection refused

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "/app/main.py", line 9, in handle
    store.load()
store.Unavailable: no answer from catalogue:5432"""
JAVA = """12:00:01.120 ERROR [pool-1] c.e.Loans - renewal did not finish
java.lang.IllegalStateException: no connection
\tat c.e.Loans.renew(Loans.java:31)
Caused by: java.net.UnknownHostException: catalogue
\tat java.base/java.net.InetAddress.getAllByName(InetAddress.java:1377)
\t... 12 more"""
GO = """panic: runtime error: invalid memory address or nil pointer dereference
[signal SIGSEGV: segmentation violation code=0x1 addr=0x0 pc=0x48f1c6]

goroutine 1 [running]:
main.renew(0x0)
\t/src/main.go:12 +0x26
main.main()
\t/src/main.go:7 +0x15"""


def events(text):
    return events_in(stamped([(0, text)]))


@pytest.mark.parametrize(
    "line",
    [
        'Get "http://catalogue/books": context deadline exceeded',
        '{"level":50,"time":1,"msg":"the shelf is gone"}',
        '{"severity":"CRITICAL","message":"the shelf is gone"}',
        '{"log":{"level":"error"},"message":"the shelf is gone"}',
        '{"level":"warn","msg":"will retry","error":"EOF"}',
        "2027-01-15 08:00:00,000 CRITICAL the shelf is gone",
        'time=2027-01-15T08:00:00Z level=error msg="the shelf is gone"',
        'E0115 08:00:00.000000       1 shelf.go:31] "The shelf is gone"',
        "\x1b[31mERROR\x1b[0m the shelf is gone",
        '10.0.0.1 - - [15/Jan/2027:08:00:00 +0000] "GET /books HTTP/1.1" 503 12',
        '{"method":"GET","path":"/books","status":502}',
    ],
)
def test_a_failure_is_known_in_any_format(line):
    assert [event.is_failure for event in events(line)] == [True]


@pytest.mark.parametrize(
    "line",
    [
        "GET /errors/list",
        '10.0.0.1 - - [15/Jan/2027:08:00:00 +0000] "GET /errors/list HTTP/1.1" 200 512 "-" "failbot"',
        '10.0.0.1 - - [15/Jan/2027:08:00:00 +0000] "GET /favicon.ico HTTP/1.1" 404 500',
        '{"level":30,"msg":"done","error":null,"failed_jobs":"none","timeout":30}',
        'level=info msg="synced" err=<nil>',
        "I0115 08:00:00.000000       1 shelf.go:31] synced with 0 errors",
        "starting with --fail-fast and read_timeout=5",
    ],
)
def test_a_word_in_a_path_a_name_or_an_empty_field_is_no_failure(line):
    assert [event.is_failure for event in events(line)] == [False]


@pytest.mark.parametrize(
    ("trace", "words"),
    [(PYTHON, "store.Unavailable: no answer from catalogue:5432"), (JAVA, "Caused by: java.net"), (GO, "panic: ")],
    ids=["Python", "Java", "Go"],
)
def test_a_stack_trace_is_one_event_that_begins_with_what_went_wrong(trace, words):
    found = events_in(stamped([(0, trace), (1, "renewed 1 loan"), (2, trace)]))
    assert [(event.has_trace, event.text.startswith(words)) for event in found] == [(1, 1), (0, 0), (1, 1)]


def test_a_line_of_the_access_log_does_not_split_a_stack_trace():
    lines = PYTHON.split("\n")
    found = events("\n".join([*lines[:2], '10.0.0.1 "GET /books HTTP/1.1" 200 5', *lines[2:]]))
    assert [(event.has_trace, event.is_failure) for event in found] == [(True, True), (False, False)]


def test_structured_lines_that_differ_only_in_their_other_fields_share_a_template():
    lines = [json.dumps({"level": "error", "msg": "no shelf", "user": user}) for user in ("ann", "bob")]
    assert [event.template for event in events("\n".join(lines))] == ["no shelf", "no shelf"]


@pytest.mark.parametrize(
    "piece",
    ['{"a":', '{"a":[', 'a="', "a=b ", " ", "\\", "/", "GET /", "| 500 ", "fail", "Error", "a", "a_", "1", "\x1b["],
)
def test_only_the_start_of_a_huge_line_is_read(piece):
    [event] = events(f"{piece * 200_000}x".strip() if piece.strip() else f"x{piece * 200_000}x")
    assert len(event.text) <= LONGEST_LINE


def test_a_program_cannot_forge_a_timestamp_or_control_the_terminal():
    forged = "failed\r2099-13-45T00:00:00Z gone \x1b]0;title\x07"
    escaped = '{"level":"error","msg":"\\ud800\\u0000\\n", "pad":"' + "x" * 700 + '"}'
    texts = [each.text for each in logs_of(stamped([(-2, forged), (-1, escaped)])).log_patterns]
    assert [text.isprintable() for text in texts] == [True, True]
