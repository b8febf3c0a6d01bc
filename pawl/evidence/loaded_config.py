"""Which version of a ConfigMap a pod runs, judged by when its containers could have read it."""

import math
from collections.abc import Iterator

from pawl.domain.objects import Json, dig, epoch_seconds
from pawl.evidence.pods import containers_with_statuses

KUBELET_DELAY = 120
"""Seconds within which a mounted file follows its ConfigMap: the kubelet's sync period and its cache, by default."""


def loaded_between(pod: Json, configmap: str, now: float, reads_once: bool = True) -> tuple[float, float] | None:
    """The first and last moment whose version of the ConfigMap the pod may be using.

    None if the pod does not use it, or a container that does has yet to start. Variables and subPath mounts are fixed
    when a container starts. Any other mount follows the ConfigMap, but most programs read their files only once: pass
    `reads_once=False` for one that is known to reload them.
    """
    volumes = {volume["name"] for volume in pod["spec"].get("volumes", []) if configmap in _configmaps_in(volume)}
    moments: list[float] = []
    for container, status in containers_with_statuses(pod):
        mounts = [mount for mount in container.get("volumeMounts", []) if mount["name"] in volumes]
        is_fixed = [bool(mount.get("subPath") or mount.get("subPathExpr")) for mount in mounts]
        has_variables = configmap in _configmaps_of_variables(container)
        if not (mounts or has_variables):
            continue
        run = dig(status, "state", "running") or dig(status, "state", "terminated")
        if not (began := dig(run or dig(status, "lastState", "terminated"), "startedAt")):
            return None
        started, reloads = epoch_seconds(began), not reads_once and "running" in status.get("state", {})
        # A new pod's volumes are filled afresh, and a restarted container finds them as the kubelet last left them.
        mounted = max(epoch_seconds(pod["metadata"]["creationTimestamp"]), started - KUBELET_DELAY)
        moments += [started] if has_variables else []
        for fixed in is_fixed:
            moments += [max(mounted, now - KUBELET_DELAY), now] if reloads and not fixed else [mounted, started]
    return (min(moments), max(moments)) if moments else None


def runs_version(
    pod: Json, configmap: str, written_at: float, replaced_at: float = math.inf, *, now: float, reads_once: bool = True
) -> bool:
    """Whether the pod is sure to use only the version of the ConfigMap that was current between these two times."""
    span = loaded_between(pod, configmap, now, reads_once)
    return span is not None and written_at <= span[0] and span[1] < replaced_at


def _configmaps_in(volume: Json) -> list[str | None]:
    return [dig(source, "configMap", "name") for source in (volume, *dig(volume, "projected", "sources", default=[]))]


def _configmaps_of_variables(container: Json) -> Iterator[str | None]:
    yield from (dig(bulk, "configMapRef", "name") for bulk in container.get("envFrom", []))
    yield from (dig(variable, "valueFrom", "configMapKeyRef", "name") for variable in container.get("env", []))
