"""More than one thing is wrong at once."""

from random import Random

from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup, Step
from pawl.drills.bench.steps import kubectl, patch, reapply, requests_fail, restore, rolled_out
from pawl.drills.courier import COURIER
from pawl.drills.shop import SHOP

RELEASED = ("catalog", "checkout", "cart", "payment")


def _join_tier(role: str) -> Step:
    return reapply(f"deployment/${{{role}}}", "spec: {template: {metadata: {labels: {tier: '${tier}'}}}}")


def _release(role: str) -> Step:
    """A release that moves a workload to another port. The probes name their port, so the new pods are ready."""
    change = """
        metadata: {annotations: {kubernetes.io/change-cause: "release ${release}"}}
        spec:
          template:
            metadata:
              labels: {version: "${release}"}
              annotations: {prometheus.io/port: "${common_port}"}
            spec:
              containers:
                - name: ${ROLE}
                  env: [{name: PORT, value: "${common_port}"}]
                  ports: [{$$patch: replace}, {name: http, containerPort: ${common_port}}]
    """
    return reapply(f"deployment/${{{role}}}", change.replace("ROLE", role))


def _release_values(random: Random) -> dict[str, str]:
    return {"release": f"r{random.randrange(120, 990)}", "common_port": str(random.randrange(9100, 9999))}


PROBLEMS = (
    BenchProblem(
        name="two-faults",
        summary="A garbled price fails a third of purchases, and a selector that takes in other pods fails half",
        group=ProblemGroup.SEVERAL,
        family=FaultFamily.MIXED,
        application=SHOP,
        choose=lambda random: {
            "tier": random.choice(("backend", "core", "internal")),
            "price": random.choice(("12,50", "12.50 EUR", "GBP 12.50")),
        },
        set_up=(
            _join_tier("cart"),
            _join_tier("payment"),
            rolled_out("deployment/${cart}", "deployment/${payment}"),
        ),
        inject=(
            patch(
                "configmap/${catalog}-products",
                """data: {products.json: '{"mug": "${price}", "kettle": "39.90", "teapot": "24.00"}'}""",
            ),
            kubectl("rollout restart deployment/${catalog}"),
            rolled_out("deployment/${catalog}"),
            patch("service/${cart}", "spec: {selector: {app: null, tier: '${tier}'}}"),
        ),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "configmap/${catalog}-products",
                "the mug's price, ${price}, is not a number",
                r"price|mug|products\.json|decimal",
            ),
            ExpectedCause("service/${cart}", "its selector also matches the pods of ${payment}", r"select"),
        ),
        workload="deployment/${catalog}",
        repair=(
            restore("service/${cart}", "configmap/${catalog}-products"),
            kubectl("rollout restart deployment/${catalog}"),
        ),
        innocent=("deployment/${cart}:*.labels.tier", "deployment/${payment}:*.labels.tier"),
    ),
    BenchProblem(
        name="three-faults",
        summary="A Role loses its verb, a Service targets a port name that no pod has, and the worker has no replicas",
        group=ProblemGroup.SEVERAL,
        family=FaultFamily.MIXED,
        application=COURIER,
        choose=lambda random: {
            "verb": random.choice(("list", "watch")),
            "port_name": random.choice(("http", "api", "rest")),
        },
        inject=(
            kubectl("scale deployment/${worker} --replicas=0"),
            patch("service/${rating_service}", "spec: {ports: [{port: 80, targetPort: ${port_name}}]}"),
            patch("role/${account}", "rules: [{apiGroups: [''], resources: [configmaps], verbs: [${verb}]}]"),
        ),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "role/${account}",
                "it no longer grants the right to get ConfigMaps",
                r"\bget\b|verb|permission|rbac|forbidden|\brights?\b",
            ),
            ExpectedCause(
                "service/${rating_service}",
                "its target port is a name that its pods don't declare",
                r"target.?port|port name|named port",
            ),
            ExpectedCause(
                "deployment/${worker}", "it is scaled to zero", r"zero|\b0 replicas|no replicas|replicas\W+(is )?0"
            ),
        ),
        workload="deployment/${worker}",
        repair=(
            restore("role/${account}", "service/${rating_service}"),
            kubectl("scale deployment/${worker} --replicas=1"),
        ),
    ),
    BenchProblem(
        name="hidden-fault",
        summary="A misspelt address stops every purchase before it can reach a flag that also fails every one",
        group=ProblemGroup.SEVERAL,
        family=FaultFamily.MIXED,
        application=SHOP,
        choose=lambda random: {"suffix": random.choice(("svc", "api", "service"))},
        inject=(
            kubectl("set env deployment/${checkout} CART_URL=http://${cart}-${suffix}:80"),
            # No request may reach the flag, or its error would already be in a log.
            rolled_out("deployment/${checkout}"),
            reapply("configmap/${payment}-flags", "data: {minor_units: 'true'}"),
        ),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "deployment/${checkout}",
                "its CART_URL names a Service that does not exist",
                r"CART_URL|${cart}-${suffix}|address|\burl\b|host.?name",
            ),
            ExpectedCause("configmap/${payment}-flags", "the flag minor_units is on", r"minor.?units"),
        ),
        workload="deployment/${checkout}",
        repair=(kubectl("rollout undo deployment/${checkout}"), restore("configmap/${payment}-flags")),
        may_change=("deployment/${payment}",),
    ),
    BenchProblem(
        name="wide-release",
        summary="One release moves four services to a port that their Services don't target",
        group=ProblemGroup.SEVERAL,
        family=FaultFamily.WORKLOAD,
        application=SHOP,
        choose=_release_values,
        inject=(*map(_release, RELEASED), rolled_out(*(f"deployment/${{{role}}}" for role in RELEASED))),
        symptom=requests_fail,
        answer=tuple(
            ExpectedCause(
                f"deployment/${{{role}}}",
                "the release moved it to port ${common_port}, which its Service does not target",
                r"\b(target.?|container.?)?ports?\b|${common_port}",
                alternatives=(f"service/${{{role}}}",),
            )
            for role in RELEASED
        ),
        workload="deployment/${checkout}",
        repair=tuple(kubectl(f"rollout undo deployment/${{{role}}}") for role in RELEASED),
        may_change=tuple(f"service/${{{role}}}" for role in RELEASED),
        alternative_fields=tuple(f"service/${{{role}}}:spec.ports.*.targetPort" for role in RELEASED),
    ),
)
