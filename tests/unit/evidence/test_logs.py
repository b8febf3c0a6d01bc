from pawl.agents.analysers.matching import echoed, mentions
from tests.support.logs import logs_of, repeated

ONSET = -40


def log_patterns(*streams, crashed=False):
    return [(each.text, each.count) for each in logs_of(repeated(*streams), ONSET, crashed).log_patterns]


def test_lines_that_differ_in_numbers_are_one_pattern():
    streams = ("request {} failed", range(-10, 0)), ("done, errors=0", range(-100, 0))
    assert log_patterns(*streams) == [("request 999 failed", 10)]


def test_a_failure_that_has_stopped_counts_only_for_a_pod_that_does_not_serve():
    stopped = ("lookup failed", range(-38, -25))
    assert (log_patterns(stopped), log_patterns(stopped, crashed=True)) == ([], [("lookup failed", 13)])


def test_noise_from_before_the_symptoms_is_left_out_unless_it_has_grown():
    noise, grown = ("export failed", range(-200, 0, 5)), ("query failed", [-190, -120, *range(-40, 0)])
    assert log_patterns(noise, grown) == [("query failed", 42)]


def test_one_word_of_a_name_is_an_echo_and_no_mention():
    assert echoed("bad checksum", "strict_checksum")
    assert not mentions("bad checksum", "strict_checksum")
