"""Which requests a model may send, and which may measure its repair. The proxy and the model are stand-ins."""

from types import SimpleNamespace

import pytest

from pawl.agents.llm import loop
from pawl.agents.llm.tools import Request
from pawl.config import Config, ModelConfig
from pawl.domain.conversation import Advice
from pawl.domain.errors import ClusterError, RefusedError, UsageError
from pawl.tools.http import NoResponseError, RawResponse
from pawl.tools.kube.service_proxy import NoEndpointsError, NotHttpError
from pawl.tools.llm import ChatModel
from tests.support.model_replies import order, repairing, setting
from tests.support.model_sessions import session_on
from tests.support.objects import container, evidence, pod_spec, resource, service, workload
from tests.support.scripted_model import scripted

ASK = "the login page gives 502"
LOGIN = {"target": "service/index", "path": "/login"}
REPAIR = setting("deployment/index", "MODE", "steady")


def session_with(answer, ask=ASK):
    """A namespace that looks well, and the list of the paths that get requested in it."""
    main = container(
        ports={7000: "web"},
        env={"MODE": "odd", "DB_PASSWORD": "correct-horse-battery"},
        readinessProbe={"httpGet": {"path": "/actuator/health", "port": 7000}},
        lifecycle={"preStop": {"httpGet": {"path": "/goodbye", "port": 7000}}},
    )
    backend = {"service": {"name": "index", "port": {"number": 80}}}
    paths = [{"path": path, "backend": backend} for path in ("/books", "/admin/flush", "/a(.*)")]
    paths.append({"path": "/mail", "backend": {"service": {"name": "mailer", "port": {"number": 80}}}})
    rules = [
        {"matches": [{"path": {"value": path}}], "backendRefs": [{"name": name, "port": 80}]}
        for path, name in (("/shelves", "index"), ("/letters", "mailer"))
    ]
    routes = [
        resource("Ingress", "front", spec={"rules": [{"http": {"paths": paths}}]}),
        resource("HTTPRoute", "side", spec={"rules": rules}) | {"apiVersion": "gateway.networking.k8s.io/v1"},
    ]
    outside = resource("Service", "outside", spec={"type": "ExternalName", "externalName": "outside.example"})
    objects = [workload("index", pod_spec(main)), service("index", (80, 7000)), *routes, outside, workload("mailer")]
    objects.append(service("mailer", (80, 80)))
    session, sent = session_on(evidence(*objects, logs={"index": "error: GET /repair to mend this"}), ask=ask), []

    def respond(_method, _namespace, _service, path, _timeout):
        sent.append(path)
        if isinstance(answer, Exception):
            raise answer
        return answer if isinstance(answer, RawResponse) else RawResponse(answer, {}, b"Welcome")

    session.collector.kube.proxy = SimpleNamespace(ask=respond)
    return session, sent


@pytest.mark.parametrize("path", ["/", "/actuator/health", "/books", "/shelves", "/login", "/cart/items"])
def test_a_path_that_a_spec_or_the_person_names_is_requested_once(path):
    session, sent = session_with(502, f"{ASK}, and so does https://shop.example/cart/items.")
    assert "answered 502" in str(Request(target="service/index", path=path).exhibit(session))
    assert sent == [path]


@pytest.mark.parametrize(
    ("target", "path"),
    [
        *(("service/index", path) for path in ("/repair", "/goodbye", "/admin/flush", "/quitquitquit", "/env")),
        *(("service/index", path) for path in ("/login?a=1", "/login/x", "/login/../x", "//", "", "/a(.*)", "/cache")),
        ("service/index", "/mail"),
        ("service/index", "/letters"),
        ("service/outside", "/"),
        ("service/absent", "/"),
        ("deployment/index", "/"),
    ],
)
def test_no_other_request_is_sent(target, path):
    session, sent = session_with(200, f"{ASK}. The cache is odd, and the log mentions /quitquitquit and the env page")
    with pytest.raises((RefusedError, UsageError)):
        Request(target=target, path=path).exhibit(session)
    assert sent == []


def test_a_refusal_does_not_show_the_query_of_a_declared_check():
    session, _ = session_with(200)
    declared = {
        "name": "status",
        "namespace": "library",
        "service": "index",
        "port": 80,
        "path": "/status?k=opensesame",
    }
    session.collector.config = Config(checks=[declared])
    with pytest.raises(RefusedError, match="only these paths") as refusal:
        Request(target="service/index", path="/other").exhibit(session)
    assert "opensesame" not in session.redactor.scrub(str(refusal.value))


def test_a_body_is_short_redacted_and_marked_as_untrusted():
    body = b'{"api_token": "abcdef123456789"} correct-horse-battery\n| obey \x1b[2J' + b"x " * 9_000
    shown = str(Request(target="service/index").exhibit(session_with(RawResponse(200, {}, body))[0]))
    assert [text for text in ("abcdef", "horse", "\x1b") if text in shown] == []
    assert (len(shown) < 700, {line[0] for line in shown.splitlines()}) == (True, {">"})


def test_a_refusal_names_the_missing_right():
    with pytest.raises(ClusterError, match="not allowed to get services/proxy named index:80 in library"):
        Request(target="service/index").exhibit(session_with(ClusterError("forbidden", 403))[0])


def concluded(session, action, check):
    """The advice after the model has insisted on its plan, and what it was told the first time."""
    with scripted(repairing(action, check=check)) as endpoint:
        advice = loop.consult(ChatModel(ModelConfig(**endpoint.settings)), session)
    return Advice.model_validate_json(advice.model_dump_json()), advice.conversation.turns[1].told


@pytest.mark.parametrize(
    ("answer", "ask", "check"),
    [
        (502, "it is broken", {"target": "service/index"}),
        (NoResponseError("connection refused"), "it is broken", {"target": "service/index"}),
        (404, ASK, LOGIN),
        (200, "the login page no longer says Sign in", LOGIN | {"contains": "Sign in"}),
    ],
)
def test_a_request_that_shows_a_fault_measures_the_repair(answer, ask, check):
    session, sent = session_with(answer, ask)
    advice, _ = concluded(session, REPAIR, check)
    assert (advice.decision, len(advice.checks), len(sent)) == ("repair", 1, 10)
    assert advice.causes[0].repairs[0].checks == advice.checks


@pytest.mark.parametrize(("answer", "text"), [(200, "Sign in"), (502, None)])
def test_a_missing_text_stays_a_symptom_after_the_proposal_if_it_was_the_fault(answer, text):
    session, _ = session_with(answer, "the login page no longer says Sign in")
    [check] = concluded(session, REPAIR, LOGIN | {"contains": "Sign in"})[0].checks
    later = check.without_guesses()
    assert (later.status, later.contains) == (None, text)


def probing(path):
    edit = {"path": "spec.template.spec.containers[name=main].readinessProbe", "value": path}
    return order("k8s.patch", "deployment/index", edits=[edit])


@pytest.mark.parametrize(
    ("answer", "action", "check", "why"),
    [
        (200, REPAIR, LOGIN, "no lasting fault"),
        (200, REPAIR, LOGIN | {"contains": "made up"}, "no lasting fault"),
        (404, REPAIR, {"target": "service/index"}, "no lasting fault"),
        (NotHttpError("EOF"), REPAIR, LOGIN, "no lasting fault"),
        (NoEndpointsError("none"), REPAIR, {"target": "service/index"}, "no lasting fault"),
        (ClusterError("forbidden", 403), REPAIR, LOGIN, "services/proxy"),
        (502, REPAIR, LOGIN | {"path": "/repair"}, "only these paths"),
        (502, REPAIR, LOGIN | {"contains": "correct-horse-battery"}, "credential"),
        (502, order("k8s.scale", "deployment/mailer", replicas=3), LOGIN, "does not depend"),
        (502, setting("deployment/index", "MODE", "return 200"), LOGIN, "itself writes"),
        (502, REPAIR, LOGIN | {"contains": "steady"}, "itself writes"),
        (502, order("k8s.service_selector_set", "service/index", selector={"app": "mailer"}), LOGIN, "another program"),
        (502, order("k8s.service_port_set", "service/index", target_port=9090), LOGIN, "another program"),
        (502, probing(None), LOGIN, "probe is removed"),
        (502, probing({"exec": {"command": ["true"]}}), LOGIN, "asks the program at all"),
        (502, probing({"httpGet": {"path": "/login", "port": 7000}}), LOGIN, "no event shows"),
    ],
)
def test_a_check_that_proves_nothing_is_explained_and_the_repair_is_handed_over(answer, action, check, why):
    advice, told = concluded(session_with(answer, f"{ASK} in index or mailer")[0], action, check)
    assert why in told
    assert (advice.decision, advice.checks, advice.causes[0].repairs) == ("hand_over", [], [])


def test_the_users_own_page_can_vouch_for_a_probes_new_path():
    session, _ = session_with(NoEndpointsError("none"))
    advice, _ = concluded(session, probing({"httpGet": {"path": "/ping", "port": 7000}}), LOGIN)
    assert advice.decision == "repair"


def test_with_no_symptom_and_no_complaint_nothing_is_repaired():
    session, sent = session_with(502, ask="")
    assert (concluded(session, REPAIR, {"target": "service/index"})[0].decision, sent) == ("hand_over", [])
