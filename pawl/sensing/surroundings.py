"""Nodes, volumes and policies, which can keep a namespace's pods from working. Each is read only on a lead."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pawl.domain.errors import ClusterError
from pawl.domain.objects import Json, Ref, dig
from pawl.sensing.logs import UNANSWERED, Logs
from pawl.sensing.pods import is_serving
from pawl.sensing.view import View, look
from pawl.tools.kube import KubeReader

MAX_NODES = 12
WEBHOOK_KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


def with_surroundings(kube: KubeReader, view: View, logs: Logs) -> View:
    """Adds the nodes in use, and any volumes, webhooks, RoleBindings or NetworkPolicies that a failure points to."""
    unplaced = any(not pod["spec"].get("nodeName") for pod in view.all("Pod"))
    unbound = any(dig(claim, "status", "phase") != "Bound" for claim in view.all("PersistentVolumeClaim"))
    refusals = " ".join(e.get("message", "") for e in view.all("Event") if e.get("reason") == "FailedCreate")
    kinds = [
        *(["Node"] if unplaced else []),
        *(["PersistentVolume", "StorageClass"] if unbound else []),
        *(WEBHOOK_KINDS if re.search(r"\bwebhook\b", refusals) else []),
        *(["RoleBinding"] if any("system:serviceaccount:" in c.text for c in logs.complaints) else []),
        *(["NetworkPolicy"] if any(UNANSWERED.search(c.text) for c in logs.complaints) else []),
    ]
    view = view.including(_nodes_in_use(kube, view))
    if not kinds:
        return view
    outside = look(kube, view.namespace, kinds)
    return replace(view.including(outside.objects.values()), forbidden=view.forbidden | outside.forbidden)


def _nodes_in_use(kube: KubeReader, view: View) -> list[Json]:
    """The nodes of the namespace's pods, those of failing pods first."""

    def get_if_allowed(name: str) -> Json | None:
        try:
            return kube.get(Ref(kind="Node", name=name))
        except ClusterError as error:
            if error.status == 403:
                return None  # The pods' own events still show a failing node.
            raise

    pods = sorted(view.all("Pod"), key=lambda pod: is_serving(pod, view.taken_at))
    names = list(dict.fromkeys(filter(None, (pod["spec"].get("nodeName") for pod in pods))))
    with ThreadPoolExecutor(4) as pool:
        return list(filter(None, pool.map(get_if_allowed, names[:MAX_NODES])))
