"""Logs as the kubelet gives them, and a stand-in for the API server that serves them."""

from dataclasses import replace
from datetime import UTC, datetime

from pawl.domain.objects import epoch_seconds
from pawl.evidence.logs import read_logs
from pawl.tools.kube.client import LogTail
from tests.support.objects import NOW, view, workload


def stamped(lines):
    """Each line comes with its time, in seconds from `NOW`."""
    timed = sorted(((at, part) for at, text in lines for part in text.split("\n")), key=lambda line: line[0])
    return "".join(f"{datetime.fromtimestamp(NOW + at, UTC).isoformat()} {text}\n" for at, text in timed)


def repeated(*streams):
    """Each stream is a line, in which `{}` stands for a number that varies, and the times at which it was logged."""
    return stamped((at, line.replace("{}", str(int(1000 + at)))) for line, times in streams for at in times)


class StandInLogs:
    """Stands in for `KubeReader.logs`.

    Logs are given by the start of their pods' names, after `previous ` for an earlier run. They end at `now`.
    """

    def __init__(self, logs, now=NOW):
        self.now = now
        self._lines = {
            name: [(epoch_seconds(line.partition(" ")[0]), line) for line in log.split("\n") if line]
            for name, log in logs.items()
        }

    def logs(self, pod, container, lines, previous=False, seconds=None):
        asked = f"previous {pod.name}" if previous else pod.name
        log = next((log for name, log in self._lines.items() if asked.startswith(name)), [])
        shown = [f"{line}\n" for at, line in log if self.now - (seconds or self.now) <= at <= self.now]
        return LogTail("".join(shown[-lines:]), is_whole=len(shown) < lines)


def logs_of(log, onset=None, crashed=False, now=NOW):
    """What Pawl makes of the log of a Deployment's only pod. `onset` is in seconds from `now`."""
    objects = workload("index", replicas=1, failing={"main": "CrashLoopBackOff"} if crashed else None)
    if crashed:
        ended = {"exitCode": 1, "startedAt": "2027-01-15T07:59:00Z", "finishedAt": "2027-01-15T07:59:59Z"}
        objects[-1]["status"]["containerStatuses"][0] |= {"restartCount": 3, "lastState": {"terminated": ended}}
    return read_logs(StandInLogs({"index": log}, now), replace(view(objects), taken_at=now), onset and now + onset)
