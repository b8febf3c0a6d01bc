"""Several faults in one replicated service. Repairing either brings back its quorum, but not its health."""

from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup, Step
from pawl.drills.bench.steps import all_of, kubectl, log_says, pod_shows, requests_fail
from pawl.drills.courier import COURIER_WITH_QUORUM
from pawl.drills.problems.administration import edit_file

JOURNAL = "statefulset/${journal}"
SETTINGS = "configmap/${journal}-conf"
SPARE_VOLUME = "persistentvolume/${namespace}-${journal}-3"
RESTART_BOTH = kubectl("delete pods ${leader} ${follower} --grace-period=1")

# In place, since the member has the file open. The byte lies within the first entry.
FLIP_A_BIT = """
import os
file = os.open("/var/lib/journal/entries.log", os.O_RDWR)
os.pwrite(file, bytes([os.pread(file, 1, 12)[0] ^ 1]), 12)
"""


def _corrupt_follower(fixture: Fixture) -> None:
    fixture.kubectl("exec", fixture.fill("${follower}"), "--", "python", "-c", FLIP_A_BIT)


def _change_settings(member: str, old: str, new: str) -> Step:
    url = f"url = http://{member}.${{journal}}-peers.${{namespace}}.svc.cluster.local:${{journal_port}}"
    return edit_file(SETTINGS, "members.ini", f"{url}\n{old}", f"{url}\n{new}")


PROBLEMS = (
    BenchProblem(
        name="quorum-leader-and-follower",
        summary="In a quorum of three, the leader crashes at each start while a follower's data is corrupt",
        group=ProblemGroup.SEVERAL,
        family=FaultFamily.MIXED,
        application=COURIER_WITH_QUORUM,
        choose=lambda random: {"cache_mb": str(random.choice((96, 128, 192, 256)))},
        inject=(
            _corrupt_follower,
            _change_settings("${leader}", "cache_mb = 2", "cache_mb = ${cache_mb}"),
            RESTART_BOTH,
        ),
        symptom=all_of(pod_shows(JOURNAL, "OOMKilled"), log_says("pod/${follower}", "crc mismatch"), requests_fail),
        answer=(
            ExpectedCause(
                SETTINGS,
                "the cache of ${leader} is ${cache_mb} MB, which is over its memory limit",
                r"cache|memory|\bOOM",
                alternatives=(JOURNAL, "pod/${leader}"),
            ),
            ExpectedCause(
                "persistentvolumeclaim/data-${follower}",
                "the data of ${follower} is corrupt",
                r"corrupt|checksum|\bcrc|damaged",
                alternatives=(JOURNAL, "pod/${follower}", "persistentvolume/${namespace}-${follower}"),
            ),
        ),
        workload=JOURNAL,
        repair=(
            _change_settings("${leader}", "cache_mb = ${cache_mb}", "cache_mb = 2"),
            _change_settings("${follower}", "cache_mb = 2", "cache_mb = 2\nrecovery = resync"),
            RESTART_BOTH,
        ),
        # The follower takes it if its claim is made anew.
        may_change=(SPARE_VOLUME,),
        repair_fields=("configmap/${journal}-conf:data.members.ini.recovery",),
        alternative_fields=("statefulset/${journal}:*.resources.*.memory",),
    ),
)
