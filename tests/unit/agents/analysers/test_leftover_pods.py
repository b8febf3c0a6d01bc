"""Pods from before a spec or a setting was mended."""

from dataclasses import replace

import pytest

from tests.support.cases import FAILING, RESTART, causes_in, desk, pod_of, repairs
from tests.support.objects import (
    LATELY,
    LONG_AGO,
    NOW,
    ONSET,
    configmap,
    container,
    evidence,
    pod_spec,
    service,
    stamp,
    workload,
    written,
)

EVICTION = [("k8s.evict", "index-0", {})]


def stuck(*images, **spec):
    """A StatefulSet whose only pod cannot pull the image of the revision before the last."""
    history = [pod_spec(container(image=image)) for image in images]
    objects = workload("index", *history, kind="StatefulSet", replicas=1, changed=LATELY, **spec)
    earlier = workload("index", *history[:-1], kind="StatefulSet", replicas=1, failing={"main": "ImagePullBackOff"})
    pod = pod_of(earlier)
    pod["status"]["containerStatuses"][0]["state"]["waiting"]["message"] = f'Back-off pulling image "{images[-2]}"'
    return evidence([each for each in objects if each["kind"] != "Pod"], pod)


def test_a_mended_statefulset_loses_its_old_pod_and_keeps_the_fix():
    assert repairs(stuck("index:wrong", "index:1")) == [EVICTION]


@pytest.mark.parametrize("strategy", [{"type": "OnDelete"}, {"rollingUpdate": {"partition": 1}}])
def test_a_pod_that_is_held_back_on_purpose_stays(strategy):
    assert EVICTION not in repairs(stuck("index:wrong", "index:1", updateStrategy=strategy))


def reading(mount, edited_at):
    mounts = [{"name": "conf", "mountPath": "/etc/index", **mount}]
    spec = pod_spec(container(volumeMounts=mounts), volumes=[{"name": "conf", "configMap": {"name": "conf"}}])
    objects = workload("index", spec)
    for pod in (each for each in objects if each["kind"] == "Pod"):
        pod["status"]["containerStatuses"][0]["state"] = {"running": {"startedAt": stamp(LONG_AGO)}}
    settings = written(configmap("conf", {"mode": "b"}), "kubectl-edit", edited_at, ("data", "mode"))
    return evidence(desk(), objects, service("index", (80, 7700)), settings, errors=0.5, logs=FAILING)


@pytest.mark.parametrize(
    ("mount", "edited_at", "expected"),
    [({}, NOW - 5, [RESTART]), ({"subPath": "mode"}, ONSET - 5, [RESTART]), ({}, ONSET - 5, [])],
)
def test_pods_are_restarted_for_an_edit_that_cannot_be_why_they_fail(mount, edited_at, expected):
    assert repairs(reading(mount, edited_at)) == expected


def test_with_no_metrics_the_log_shows_that_the_failure_came_first():
    found = reading({}, NOW - 5)
    logged = [replace(each, first_at=ONSET) for each in found.logs.log_patterns]
    found = replace(found, onset=None, logs=replace(found.logs, log_patterns=logged))
    assert repairs(found) == [RESTART]
    assert "stale" in causes_in(found)[0].summary
