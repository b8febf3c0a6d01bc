"""What is hidden, what has to stay readable, and that no text makes the search slow."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pawl.domain import diff as lines
from pawl.domain.diff import Change
from pawl.domain.objects import Ref
from pawl.domain.plans import ActionCall
from pawl.domain.redaction import credentials_in, redact, redact_change, redact_text
from pawl.evidence.scrubbing import scrubber
from pawl.service.external_agents.evidence import proposable_action
from tests.support.cases import causes_in, refused
from tests.support.objects import configmap, container, evidence, pod_spec
from tests.support.planted import FILES, LINES, MARK, VARIABLES, S


@pytest.mark.parametrize("line", LINES)
def test_a_line_is_masked_alone_in_a_file_and_inside_json(line):
    file = f"page = 2\n{line}\ncolour = red\n"
    shown = [redact_text(line), redact(file, "app.conf"), redact_text(json.dumps({"file": file}))]
    assert [text for text in shown if MARK in text] == []
    assert (shown[1].startswith("page = 2\n"), shown[1].endswith("\ncolour = red\n")) == (True, True)
    assert redact_text(shown[0]) == shown[0]


@pytest.mark.parametrize("file", FILES)
def test_a_file_is_parsed(file):
    assert MARK not in redact(file, "app.conf")
    assert redact(file, "app.conf").count("page") == file.count("page")


@pytest.mark.parametrize(("name", "value"), VARIABLES.items())
def test_a_variable_is_masked(name, value):
    assert credentials_in({"name": name, "value": value}) == [S]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TOKEN_SERVICE_URL", "http://tokens:8080/v1"),
        ("SECRET_MANAGER_HOST", "vault"),
        ("MAX_TOKENS", "4096"),
        ("TOKEN_TTL_SECONDS", "3600"),
        ("PASSWORD_MIN_LENGTH", "12"),
        ("POSTGRES_PASSWORD_FILE", "/pw/db"),
        ("TLS_KEY", "/etc/tls/tls.key"),
        ("ROUTING_KEY", "orders.created"),
        ("topologyKey", "kubernetes.io/hostname"),
        ("key", "db-password"),
        ("secretName", "login"),
        ("AUTH", "http://auth:80"),
        ("DB_PASSWORD", "$(FROM_SECRET)"),
        ("DB_PASSWORD", "${PASSWORD}"),
        ("DB_PASSWORD", ""),
        ("DB", "postgres://me:$(DB_PASSWORD)@db:5432/books"),
        ("image", "images.test/auth:1.2@sha256:" + "0123abcd" * 8),
        ("app.yaml", "auth:\n  realm: staff\nsecrets:\n  - name: login\ntoken_url: http://tokens\n"),
    ],
)
def test_addresses_names_counts_and_references_stay(name, value):
    assert redact(value, name) == value


@pytest.mark.parametrize(
    "text",
    [
        "TOKEN_SERVICE_URL=http://tokens:8080 MAX_TOKENS=4096",
        "approved by PAWL_API_TOKEN (API)",
        'export PGPASSWORD="$(cat /run/secrets/db)"; psql',
        'PGPASSWORD=$POSTGRES_PASSWORD psql; db-cli -a "$DB_PASSWORD" ping; mysql -p"${ROOT_PASSWORD}"',
        "serve --token $(TOKEN) --password-file /pw --token-ttl 5m",
        "password = os.environ['DB_PASSWORD']",
        "password: {{ .Values.password }}",
        "couldn't find key DB_PASSWORD in Secret library/login",
        'secret "login" not found',
        'password authentication failed for user "me"',
        "failed to refresh token: dial tcp: lookup token-service: no such host",
        "dial tcp auth:8080: connection refused",
        "deployment/auth: 0 of 2 serve",
        "db-password: it was absent in the snapshot",
        "required: ['password', 'user']",
        "proxy_pass http://index:80;",
        "GET http://index:80/users/me@mail.test failed",
        "pod/index-7d9f8b6c5d-x2x4z 3f2504e0-4f89-11d3-9a0c-0305e82c3301 trace 4bf92f3577b34da6a3ce929d0e0e4736",
        "requiredDuringSchedulingIgnoredDuringExecution KubeDeploymentReplicasMismatch X509v3SubjectKeyIdentifier",
        "at org.apache.http.impl.conn.PoolingHttpClientConnectionManager.connect() getOAuth2TokenForUserId",
        "-----BEGIN CERTIFICATE-----\nMIIBq8Zr3KxW7vTb2YhNc9LmEq8Zr3KxW\n-----END CERTIFICATE-----",
    ],
)
def test_what_diagnosis_needs_stays(text):
    assert redact_text(text) == text


def test_only_the_credential_is_hidden():
    assert redact_text(f"dial postgres://me:{S}@db:5432/x?pw={S}&ssl=on") == (
        "dial postgres://me:[hidden]@db:5432/x?pw=[hidden]&ssl=on"
    )
    assert redact_text(json.dumps(json.dumps({"pw": S, "host": "db"}))) == json.dumps(
        json.dumps({"pw": "[hidden]", "host": "db"})
    )


def test_a_url_that_was_cut_short_is_masked():
    assert redact_text(f"dial postgres://me:{S}") == "dial postgres://me:[hidden]"


def test_a_credential_from_a_spec_is_known_in_any_spelling():
    variable = {"name": "DB_PW", "valueFrom": {"configMapKeyRef": {"name": "tuning", "key": "db"}}}
    reader = {"metadata": {"name": "index"}, "spec": {"containers": [{"env": [variable]}]}}
    scrub = scrubber([configmap("tuning", {"db": "a/b c+def", "url": "pg://me:p%40ssword@db"}), reader])
    assert scrub("a/b c+def a%2Fb%20c%2Bdef YS9iIGMrZGVm p@ssword db") == "[hidden] [hidden] [hidden] [hidden] db"


def test_a_cause_does_not_quote_a_specs_credential_from_a_status():
    causes = causes_in(evidence(refused(f"the login {S} was rejected", pod_spec(container(env={"DB_PW": S})))))
    assert "the login [hidden] was rejected" in str(causes)
    assert MARK not in str(causes)


def edit(old, new):
    shown = redact_change(Change(path=("data", "app.conf"), old=old, new=new))
    return shown.old, shown.new, shown.lines


def test_a_change_to_a_file_carries_only_its_lines():
    assert edit("a\npage 1\nb\n", "a\npage 2\nmore\nb\n") == (
        "page 1\n",
        "page 2\nmore\n",
        {"old": [2], "new": [2, 3]},
    )


def test_a_changed_line_is_masked_by_what_stands_around_it():
    assert edit("token: |\n  a\n  one\nb: 1\n", "token: |\n  a\n  two\nb: 1\n")[:2] == ("[hidden]\n", "[hidden]\n")


def test_an_outside_agent_is_told_a_repair_to_a_file_as_an_edit():
    def told(old, new):
        live = configmap("tuning", {"app.yaml": old})
        call = ActionCall(
            action="k8s.configmap_flag_set", target=Ref.of(live), params={"key": "app.yaml", "value": new}
        )
        order = proposable_action(call, {Ref.of(live): live})
        return order["action"], order["params"]["old"], order["params"]["new"]

    assert told(f"pw: {S}\npage: 0\n", f"pw: {S}\npage: 2\n") == ("k8s.configmap_edit", "page: 0\n", "page: 2\n")
    assert told("pw: |\n  one\nb: 1\n", "pw: |\n  two\nb: 1\n")[1:] == ("[hidden]", "[hidden]")


def test_an_edit_cannot_show_a_credential_by_taking_its_name_away():
    assert edit(f"a: 1\npassword: {S}\n", f"a: 1\nword: {S}\n")[1] == "word: [hidden]\n"


@pytest.mark.parametrize("most", [0, lines.MOST_COMPARISONS])
@settings(max_examples=60, deadline=None)
@given(old=st.text("ab\n"), new=st.text("ab\n"))
def test_the_changed_lines_turn_one_file_into_the_other(most, old, new):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "MOST_COMPARISONS", most)
        text = lines.lines_in(old)
        for removed, added in reversed(lines.changed_lines(old, new)):
            text[removed.start : removed.stop] = lines.lines_in(new)[added.start : added.stop]
        if old and old != new:
            passage, replacement = lines.changed_passage(old, new)
            assert (old.count(passage), old.replace(passage, replacement)) == (1, new)
    assert "".join(text) == new


PIECES = [*"\"'\\\n\r =:{}[]<>,-&*!|#$%a\ufeff\ud800é", "password", "token: ", "\\n", "%3D", "user a ", "://", "@", S]


@settings(max_examples=200, deadline=None)
@given(*[st.lists(st.sampled_from(PIECES), max_size=30).map("".join)] * 2)
def test_any_text_can_be_masked(old, new):
    shown, _, numbers = edit(old, new)
    assert not numbers or len(lines.lines_in(shown)) == len(numbers["old"])


def test_a_megabyte_of_the_starts_of_tokens_is_masked():
    """A search that began again at each of them would take half an hour."""
    assert redact_text("eyJ-" * 250_000 + f" pw={S}").endswith(" pw=[hidden]")


def test_the_patterns_are_not_loaded_at_start_up():
    code = "import sys, pawl.cli.main, pawl.domain.redaction; print({'detect_secrets', 're2'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
