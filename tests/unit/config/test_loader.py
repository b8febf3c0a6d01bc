"""Configuration files as people really save them."""

import codecs
from pathlib import Path

import pytest

from pawl.config import Config, load, locate
from pawl.config.files import MAX_BYTES
from pawl.domain.errors import UsageError
from tests.support import manual

GOOD = """\
# Bibliothèque
prometheus: {url: "http://127.0.0.1:9090"}
lock_scope: namespace
slos:
  - name: loans
    namespace: 2024
    max: 1e-2
    query: |
      sum(rate(loans_total{code=~"5.."}[30s]))
"""
PROMETHEUS = "prometheus: {url: 'http://127.0.0.1:9090'}\n"
SLO = "{name: a, namespace: library, max: 1, query: up}"
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)) + "slos: *a59"
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 60))


@pytest.fixture
def loaded(tmp_path):
    def save_and_load(content):
        path = tmp_path / "pawl.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path)

    return save_and_load


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(GOOD, id="UTF-8"),
        pytest.param(GOOD.encode("utf-8-sig"), id="BOM"),
        pytest.param(GOOD.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(GOOD.replace("\n", "\r\n").encode("utf-16"), id="UTF-16"),
        pytest.param(codecs.BOM_UTF16_BE + GOOD.encode("utf-16-be"), id="UTF-16 big-endian"),
        pytest.param(f"---\n{GOOD}...\n", id="document markers"),
    ],
)
def test_however_it_was_saved(loaded, content):
    config = loaded(content)
    assert (config.lock_scope, config.slos[0].namespace, config.slos[0].max) == ("namespace", "2024", 0.01)


@pytest.mark.parametrize("content", ["", "# nothing yet\n", codecs.BOM_UTF8, "slos:\n  # - name: later\n", "timing:\n"])
def test_what_is_empty_or_commented_out_has_the_defaults(loaded, content):
    assert loaded(content) == Config()


def test_the_defaults_are_the_documented_ones():
    config = load(None)
    assert (config.max_actions, config.max_attempts, config.lock_scope) == (20, 5, "cluster")
    assert (config.timing.lease, config.timing.deadline, config.timing.proposal_expiry) == (15, 600, 900)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("timing:\n\thold: 5\n", "line 2", id="tab"),
        pytest.param("lock_scope: cluster\nlock_scope: namespace\n", "duplicate key", id="duplicate"),
        pytest.param("timing: {hodl: 5}", "timing.hodl: no such setting", id="typo"),
        pytest.param("lock_scope: node", "lock_scope", id="wrong word"),
        pytest.param("- a\n", "key: value", id="a list"),
        pytest.param("a: 1\n---\nb: 2\n", "not valid YAML", id="two documents"),
        pytest.param("# é\n".encode("latin-1"), "neither UTF-8 nor UTF-16", id="Latin-1"),
        pytest.param(b"\x00\x01\x02", "not valid YAML|neither UTF-8", id="binary"),
        pytest.param("a: !!python/name:os.getcwd ''", "a tag is not allowed", id="a Python tag"),
        pytest.param("a: !!bool maybe", "not valid YAML", id="a wrong tag"),
        pytest.param("#" * (MAX_BYTES + 1), "larger than", id="too large"),
        pytest.param("- " * 3000, "nested too deeply", id="too deep"),
        pytest.param(ALIAS_BOMB, "limit of 100,000 values", id="alias bomb"),
        pytest.param(MERGE_BOMB, "limit of 100,000 values", id="merge bomb"),
        pytest.param(f"a: &a {'x' * 9_000}\nb: [{'*a,' * 3_000}]", "20,000,000 characters", id="one text, repeated"),
        pytest.param("slos: &a [*a]", "refers to the value that holds it", id="endless"),
        pytest.param("%YAML 1.3\n---\nmax_actions: 2", "%YAML version", id="a later YAML"),
        pytest.param("timing: !!omap [hold: 1, hold: 2]", "line 1: a tag is not allowed", id="an ordered map"),
        pytest.param('cluster_id: "\\UFFFFFFFF"', "not valid YAML", id="no such character"),
        pytest.param("? {a: [1]}\n: 2", "not valid YAML|no such setting", id="a map as a key"),
        pytest.param("timing: {hold: 30 secs}", "timing.hold", id="an unknown unit"),
        pytest.param("timing: {hold: 700}", "shorter than deadline", id="hold past deadline"),
        pytest.param("weights: {slos: .nan}", "weights.slos", id="NaN"),
        pytest.param("max_actions: 21", "max_actions", id="past K"),
        pytest.param("prometheus: {url: 'localhost:9090'}", "prometheus.url", id="no scheme"),
        pytest.param("prometheus: {}", "either url", id="no address"),
        pytest.param(f"slos: [{SLO}]", "need a prometheus", id="no Prometheus"),
        pytest.param(f"{PROMETHEUS}slos: [{SLO}, {SLO}]", "two SLOs", id="twin SLOs"),
        pytest.param(f"{PROMETHEUS}slos: [{SLO.replace('up', 'rate(up)')}]", "slos.0.query", id="bad PromQL"),
    ],
)
def test_a_bad_file_gives_one_line_that_names_it(loaded, content, message):
    with pytest.raises(UsageError, match=message) as raised:
        loaded(content)
    assert "pawl.yaml" in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "line",
    [
        "token: planted: x",
        "token: planted\n  token: planted",
        "tokne: planted",
        "token: *planted",
        "token: !!int planted",
        "token: !planted",
    ],
)
def test_an_error_does_not_quote_a_token(loaded, line):
    with pytest.raises(UsageError) as raised:
        loaded(f"prometheus:\n  url: http://127.0.0.1:9090\n  {line}\n")
    assert "planted" not in str(raised.value)


@pytest.mark.parametrize("name", ["absent.yaml", ".", "x" * 5_000], ids=len)
def test_a_path_that_is_no_file(tmp_path, name):
    with pytest.raises(UsageError, match="cannot read"):
        load(tmp_path / name)


def test_the_flag_outranks_the_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("PAWL_CONFIG", str(tmp_path / "variable"))
    assert [locate(path).name for path in (None, tmp_path / "flag")] == ["variable", "flag"]


def test_the_home_of_an_unknown_user_is_a_missing_file():
    with pytest.raises(UsageError, match=r"cannot read .*~nobody-here/x"):
        load(locate(Path("~nobody-here/x")))


def test_aliases_merges_and_bare_dates_work(loaded):
    first = "&first {name: a, namespace: b, service: web, port: 80, contains: 2024-01-31}"
    checks = loaded(f"checks: [{first}, {{<<: *first, name: c}}]").checks
    assert [(check.name, check.contains) for check in checks] == [("a", "2024-01-31"), ("c", "2024-01-31")]


def test_the_manuals_examples_load(loaded):
    config = loaded(manual.example("runbooks") + manual.example("model"))
    assert (str(config.runbooks[0].workload), config.model.max_steps) == ("statefulset/postgres", 20)


@pytest.mark.parametrize(
    ("right", "wrong", "told"),
    [
        ("    inverse:", "    undo:", "inverse: is required"),
        ("table orders", "table (orders", "symptom.log: .*regular expression"),
        ("table orders", "table x{99999999999999999999}", "symptom.log: .*regular expression"),
        ("statefulset/postgres", "postgres", "expected deployment/NAME"),
        ("        containers:", "        container:", "expected a pod template"),
        ("    template:", "    timeout: 600\n    template:", "longer than timing.deadline"),
    ],
)
def test_a_mistake_in_a_runbook_is_named(loaded, right, wrong, told):
    with pytest.raises(UsageError, match=told):
        loaded(manual.example("runbooks").replace(right, wrong))
