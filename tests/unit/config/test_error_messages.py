"""What helps a person to write the configuration: suggestions, the schema, and secret files from any system."""

import json
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from pawl.config import parse
from pawl.config.loader import json_schema
from pawl.config.settings import Secret
from pawl.domain.errors import UsageError

CONFIGS = Path(__file__).parents[3] / "configs"
DEEP = """\
prometheus:
  url: http://127.0.0.1:9090
  token:
    env: PROMETHEUS_TOKEN
slos:
  - name: loans
    namespace: library
    max: 1
    query: up
weights:
  capacity: 2
autonomy:
  rules:
    - level: observe
    - action: k8s.scale
      level: propose
service:
  tokens:
    - name: ada
      roles: [viewer]
      secret:
        file: /run/ada
  webhook:
    url:
      env: HOOK
"""


def log_pattern(text):
    with pytest.raises(UsageError) as raised:
        parse(text, "pawl.yaml")
    return str(raised.value)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("number", range(1, DEEP.count("\n") + 1))
def test_a_misspelt_key_at_any_depth_gets_its_line_and_one_suggestion(number, newline):
    lines = DEEP.splitlines()
    key = lines[number - 1].lstrip(" -").partition(":")[0]
    wrong = key[:-2] + key[-1] + key[-2] if key[-1] != key[-2] else key[:-1]
    lines[number - 1] = lines[number - 1].replace(f"{key}:", f"{wrong}:", 1)
    told = log_pattern(newline.join(lines))
    assert told.startswith(f"pawl.yaml: line {number}: ")
    assert told.endswith(f"{wrong}: no such setting (did you mean {key}?)")
    assert ";" not in told


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("timing:\nhold: 5", "line 2: hold: no such setting (it belongs under timing)"),
        (
            "writes:\n  lock_scope: cluster",
            "line 2: writes.lock_scope: no such setting (it belongs under the top level)",
        ),
        ("breaker: {zzz: 1}", "expected one of: failures, per_hour"),
        ("lockScope: cluster", "did you mean lock_scope?"),
        ("breaker:\n  7: 1", "line 2: breaker.7: no such setting"),
        ("\ntiming:\n  hold: soon", "line 3: timing.hold: expected a number of seconds, or a duration"),
        ("timing: &t {hold: 5}\nbreaker:\n  <<: *t", "breaker.hold: no such setting"),
        ("writes:\n  protected_namespaces: [\u201cplanted-*\u201d]", "line 2: YAML does not take curly quotes"),
        ("runbooks:\n- forward: [\u2018planted, b\u2019]", "line 2: YAML does not take curly quotes"),
        ("writes: {protected_namespaces: ['a, planted']}", "line 1: writes.protected_namespaces.0: "),
        ("autonomy: {rules: [{namespace: Prod-*, level: observe}]}", "line 1: autonomy.rules.0.namespace: "),
        ("timing: {hold: 5}\n---\nwrites: {}", "line 2, column 1: `---` begins a second document"),
        ("prometheus: {url: 'http://127.0.0.1', token:planted}", "write `token: VALUE`"),
        ('prometheus: {url: "http://127.0.0.1", token: "planted\\nx"}', "prometheus.token: has to be one line"),
        ("prometheus: {url: 'http://127.0.0.1', headers: {X-Key: plantedé}}", "X-Key: has to be one line of ASCII"),
    ],
)
def test_other_mistakes_get_their_line(text, told):
    assert told in log_pattern(text)
    assert "planted" not in log_pattern(text)


@pytest.mark.parametrize("written", ["'\u201cprod\u201d'", "\u201cprod\u201d in Paris", "Ada\u2019s"])
def test_curly_quotes_that_are_part_of_a_text_stay(written):
    assert parse(f"cluster_id: {written}", "pawl.yaml").cluster_id == written.strip("'")


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_secret_file_saved_on_windows(tmp_path, encoding):
    (tmp_path / "token").write_bytes("open-sesame\r\n".encode(encoding))
    assert Secret(file=tmp_path / "token").read() == "open-sesame"


@pytest.mark.parametrize(
    ("content", "told"),
    [(b"planted\xe9", "neither UTF-8 nor UTF-16"), (b"planted\nplanted", "one word"), (b"x" * 1_000_001, "larger")],
    ids=["code page", "two lines", "huge"],
)
def test_a_bad_secret_file_is_named_and_not_quoted(tmp_path, content, told):
    (tmp_path / "token").write_bytes(content)
    with pytest.raises(UsageError, match=told) as raised:
        Secret(file=tmp_path / "token").read()
    assert "planted" not in str(raised.value)


def test_the_stored_schema_is_current():
    is_current = json.loads((CONFIGS / "pawl.schema.json").read_text()) == json_schema()
    assert is_current, "the settings have changed. Run: .venv/bin/pawl schema > configs/pawl.schema.json"


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        pytest.param((CONFIGS / "pawl.yaml").read_text(), True, id="the example"),
        pytest.param(DEEP, True, id="deep"),
        ("slos:\ntiming:\n", True),
        ("timing: {hodl: 5}", False),
        ("weights: {slo: 5}", False),
        ("lock_scope: node", False),
        ("max_actions: 21", False),
    ],
)
def test_the_schema_agrees_with_pawl(text, is_valid):
    assert jsonschema_rs.validator_for(json_schema()).is_valid(yaml.safe_load(text)) is is_valid
    assert parse(text, "pawl.yaml") if is_valid else log_pattern(text)
