from datetime import UTC, datetime

from pawl.agents.analysers.matching import echoed, mentions
from pawl.domain.objects import Ref
from pawl.evidence.logs import log_patterns_in

READER = Ref(kind="Deployment", namespace="library", name="index")
NOW, ONSET = 1000, 960


def log_patterns(*streams, now=NOW):
    """Each stream is a line and the moments at which it was logged."""
    lines = sorted((at, line.format(at)) for line, moments in streams for at in moments)
    log = "".join(f"{datetime.fromtimestamp(at, UTC).isoformat()} {line}\n" for at, line in lines)
    return [(each.text, each.count) for each in log_patterns_in(READER, log, now, ONSET).values()]


def test_lines_that_differ_in_numbers_are_one_complaint():
    streams = ("request {} failed", range(990, 1000)), ("done, errors=0", range(900, 1000))
    assert log_patterns(*streams) == [("request 999 failed", 10)]


def test_a_complaint_that_has_stopped_counts_only_for_a_pod_that_does_not_serve():
    stopped = ("lookup failed", range(962, 975))
    assert (log_patterns(stopped), log_patterns(stopped, now=None)) == ([], [("lookup failed", 13)])


def test_noise_from_before_the_symptoms_is_left_out_unless_it_has_grown():
    noise, grown = ("export failed", range(800, 1000, 5)), ("query failed", [810, 880, *range(960, 1000)])
    assert log_patterns(noise, grown) == [("query failed", 42)]


def test_one_word_of_a_name_is_an_echo_and_no_mention():
    assert echoed("bad checksum", "strict_checksum")
    assert not mentions("bad checksum", "strict_checksum")
