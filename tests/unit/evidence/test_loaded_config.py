"""Which version of a ConfigMap a pod runs. The old one was replaced by the new one at `EDITED`."""

import pytest

from pawl.evidence.loaded_config import runs_version
from tests.support.objects import LONG_AGO, NOW, container, pod_spec, resource, stamp

EDITED = NOW - 300
VARIABLES = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
FILES = {"volumeMounts": [{"name": "files", "mountPath": "/etc/app"}]}
ONE_FILE = {"volumeMounts": [{"name": "files", "mountPath": "/etc/app.ini", "subPath": "app.ini"}]}


def pod(uses, *starts, created=None):
    volume = {"name": "files", "projected": {"sources": [{"configMap": {"name": "settings"}}]}}
    spec = pod_spec(*(container(f"c{n}", **uses) for n in range(len(starts))), volumes=[volume])
    states = [{"running": {"startedAt": stamp(at)}} if at else {"waiting": {}} for at in starts]
    status = {"containerStatuses": [{"name": f"c{n}", "state": state} for n, state in enumerate(states)]}
    return resource("Pod", "index-0", created=created or NOW - 9000, spec=spec, status=status)


CASES = {
    "variables from before the edit": (pod(VARIABLES, EDITED - 50), {}, ["old"]),
    "variables of a container that has restarted since": (pod(VARIABLES, EDITED + 5), {}, ["new"]),
    "one container of two restarted": (pod(VARIABLES, EDITED - 50, EDITED + 5), {}, []),
    "files that were read at the start": (pod(FILES, EDITED - 50), {}, ["old"]),
    "files of a pod made after the edit": (pod(FILES, EDITED + 5, created=EDITED + 2), {}, ["new"]),
    "files after a restart within the kubelet's delay": (pod(FILES, EDITED + 5), {}, []),
    "files after a later restart": (pod(FILES, EDITED + 200), {}, ["new"]),
    "reloaded files": (pod(FILES, EDITED - 50), {"reads_once": False}, ["new"]),
    "reloaded files within the delay": (pod(FILES, EDITED - 50), {"reads_once": False, "now": EDITED + 30}, []),
    "a subPath, which is never updated": (pod(ONE_FILE, EDITED - 50), {"reads_once": False}, ["old"]),
    "a container that has not started": (pod(VARIABLES, None), {}, []),
    "a volume that nothing mounts": (pod({}, EDITED + 200), {}, []),
}


@pytest.mark.parametrize(("given", "options", "runs"), CASES.values(), ids=CASES)
def test_the_version_that_is_sure_to_be_in_use_with(given, options, runs):
    versions = {"old": (LONG_AGO, EDITED), "new": (EDITED,)}
    sure = [
        name for name, times in versions.items() if runs_version(given, "settings", *times, **{"now": NOW} | options)
    ]
    assert sure == runs
