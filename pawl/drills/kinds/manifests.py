"""Builds the suite's manifests. Their strings are templates over the fixture's values."""

from pawl.domain.objects import Json
from pawl.drills.lab.images import SHOP

SCRAPED = {"prometheus.io/scrape": "true", "prometheus.io/port": "8080"}
RESOURCES = {"requests": {"cpu": "5m", "memory": "16Mi"}, "limits": {"memory": "128Mi"}}


def manifest(api_version: str, kind: str, name: str, /, **fields: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def in_neighbour(neighbour: str, *objects: Json) -> list[Json]:
    return [{**obj, "metadata": {**obj["metadata"], "namespace": f"${{namespace}}-{neighbour}"}} for obj in objects]


def container(name: str, program: str, env: dict[str, str] | None = None, **fields: object) -> Json:
    """A container that runs a file of `programs`, with the interpreters of the shop's image."""
    return {
        "name": name,
        "image": SHOP,
        "command": ["python" if program.endswith(".py") else "bash", f"/app/{program}"],
        "env": [{"name": key, "value": value} for key, value in (env or {}).items()],
        "resources": RESOURCES,
        "volumeMounts": [{"name": "programs", "mountPath": "/app"}],
        **fields,
    }


def probe(path: str = "/healthz", port: int = 8080, scheme: str = "HTTP") -> Json:
    return {"httpGet": {"path": path, "port": port, "scheme": scheme}, "periodSeconds": 1, "timeoutSeconds": 5}


def server(env: dict[str, str] | None = None, **fields: object) -> Json:
    usual = {"ports": [{"name": "http", "containerPort": 8080}], "readinessProbe": probe()}
    return container("server", "web.py", env, **{**usual, **fields})


def template(app: str, *containers: Json, scraped: bool = True, **fields: object) -> Json:
    spec = {
        "containers": list(containers),
        "volumes": [{"name": "programs", "configMap": {"name": "programs"}}],
        "automountServiceAccountToken": "serviceAccountName" in fields,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 1,
        **fields,
    }
    return {"metadata": {"labels": {"app": app}, "annotations": SCRAPED if scraped else {}}, "spec": spec}


def pod(name: str, *containers: Json, **fields: object) -> Json:
    made = template(name, *containers, scraped=False, **fields)
    return {"apiVersion": "v1", "kind": "Pod", **made, "metadata": {**made["metadata"], "name": name}}


def replicated(pods: Json, **fields: object) -> Json:
    """The spec that Deployments, Rollouts and CloneSets share."""
    return {"replicas": 1, "selector": {"matchLabels": pods["metadata"]["labels"]}, "template": pods, **fields}


def deployment(pods: Json, strategy: str = "Recreate", **fields: object) -> Json:
    spec = replicated(pods, strategy={"type": strategy}, **fields)
    return manifest("apps/v1", "Deployment", pods["metadata"]["labels"]["app"], spec=spec)


def service(name: str, selects: str = "", port: int = 80) -> Json:
    ports = [{"name": "http", "port": port, "targetPort": "http"}]
    return manifest("v1", "Service", name, spec={"selector": {"app": selects or name}, "ports": ports})


def web(name: str = "${web}", **env: str) -> Json:
    return deployment(template(name, server(env)))


def account(name: str, *rules: Json, scope: str = "Role") -> list[Json]:
    """The service account `name` with these rights, in its namespace or, as a `ClusterRole`, everywhere."""
    group, role = "rbac.authorization.k8s.io", name if scope == "Role" else f"${{namespace}}-{name}"
    return [
        *([manifest("v1", "ServiceAccount", name)] if scope == "Role" else []),
        manifest(f"{group}/v1", scope, role, rules=list(rules)),
        manifest(
            f"{group}/v1",
            f"{scope}Binding",
            role,
            roleRef={"apiGroup": group, "kind": scope, "name": role},
            subjects=[{"kind": "ServiceAccount", "name": name, "namespace": "${namespace}"}],
        ),
    ]


def rule(group: str, resources: str, verbs: str = "get list watch") -> Json:
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
