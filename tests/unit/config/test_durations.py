"""Every time in the configuration is a number or a duration, in the file and in its JSON Schema."""

import pytest
from jsonschema import Draft202012Validator

from pawl.config import parse
from pawl.config.durations import as_duration, seconds_in
from pawl.config.loader import json_schema
from pawl.domain.errors import UsageError

NOT_TIMES = {"max", "min_success", "max_brier", "alerts", "slos", "capacity"}


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("2m", 120), ("1h30m", 5_400), ("1h 30m", 5_400), ("1.5h", 5_400), ("500ms", 0.5), ("90", 90), ("'90'", 90)],
)
def test_a_time_is_a_duration_or_seconds(written, seconds):
    assert parse(f"timing: {{sync: {written}}}", "pawl.yaml").timing.sync == seconds
    assert seconds_in(as_duration(seconds)) == seconds


def test_a_number_of_days_is_still_days():
    kept = parse("service: {retention: {history_days: 7, evidence_days: 36h}}", "pawl.yaml").service.retention
    assert (kept.history_days, kept.evidence_days) == (7, 1.5)


@pytest.mark.parametrize(
    ("written", "told"),
    [
        ("2 minutes", "a duration such as"),
        ("1h30", "a duration such as"),
        ("1:30", "a duration such as"),
        ("2M", "a duration such as"),
        ("-2m", "a duration such as"),
        ("true", "a duration such as"),
        ("0s", "greater than 0"),
        ("2d", "86400"),
        ("nan", "finite"),
    ],
)
def test_a_wrong_time_is_refused_with_its_line(written, told):
    with pytest.raises(UsageError, match=f"line 2: timing.sync: .*{told}"):
        parse(f"timing:\n  sync: {written}", "pawl.yaml")


def test_the_schema_takes_a_duration_for_every_time():
    schema = json_schema()
    fields = {
        name: shape for section in schema["$defs"].values() for name, shape in section.get("properties", {}).items()
    }
    assert {name for name, shape in fields.items() if shape.get("type") == "number"} <= NOT_TIMES
    accepts = Draft202012Validator(schema).is_valid
    assert [accepts({"timing": {"rollout": each}}) for each in ("1h30m", 90, "soon", 0)] == [True, True, False, False]
