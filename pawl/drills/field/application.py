"""A web shop of nginx, gunicorn, PostgreSQL, Redis and Node.js, in the layouts that the incidents need."""

from pathlib import Path
from random import Random

from pawl.drills.application import Application
from pawl.drills.field.installation import MANIFESTS, PARTNER, USERS, Installation

CORE, PRICING = MANIFESTS / "core", MANIFESTS / "pricing"
REQUESTS = 'sum(rate(http_requests_total{site="${namespace}"%s}[10s]))'
PRICING_ELSEWHERE = {
    "configmap/api-config": f"data: {{PRICING_URL: 'http://pricing.{PARTNER}.svc.cluster.local:3000/price'}}"
}
MEMORY_FROM_VALUES = """
spec:
  template:
    spec:
      containers: [{name: api, resources: {requests: {memory: null}, limits: {memory: "{{ .Values.memory }}"}}}]
"""


def _layout(name: str, installation: Installation, *manifests: Path, front: str = "web") -> Application:
    def choose(random: Random) -> dict[str, str]:
        passwords = {key: random.randbytes(8).hex() for key in ("password", "new_password")}
        return {"users": "users", "front": front, **{key: f"pw-{value}" for key, value in passwords.items()}}

    return Application(
        name=name,
        manifests=(CORE, *manifests),
        choose=choose,
        install="apply",
        deploy=installation.deploy,
        customers="users",
        entry="users:main/proxy/latest",
        start_up=120,
        entry_namespace=USERS,
        accepts=lambda answer: answer.get("served") is True,
        slo="shop-errors",
        slo_query=" / ".join([REQUESTS % ',code!~"2.."', REQUESTS % ""]),
    )


HELM_RELEASE = Installation({"deployment/api": MEMORY_FROM_VALUES}, helm_values={"memory": "192Mi"})

PLAIN = _layout("field", Installation(), PRICING)
HEADLESS_API = _layout("field-headless", Installation({"service/api": "spec: {clusterIP: None}"}), PRICING)
BEHIND_HAPROXY = _layout("field-haproxy", Installation(), PRICING, MANIFESTS / "gateway", front="gateway")
WITH_SEARCH = _layout(
    "field-search",
    Installation({"configmap/api-config": "data: {SEARCH_URL: 'http://search:8080/search'}"}),
    PRICING,
    MANIFESTS / "search",
)
FROM_HELM = _layout("field-helm", HELM_RELEASE, PRICING)
WITH_PARTNER = _layout(
    "field-partner",
    Installation({**PRICING_ELSEWHERE, "deployment/pricing": "spec: {strategy: {type: Recreate}}"}, partner=(PRICING,)),
)
