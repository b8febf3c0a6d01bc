"""A program that gathers a namespace's evidence as `pawl run` does, with the agent's credentials, into a file."""

import sys
from pathlib import Path

from pawl.drills.mutants.evidence_files import write_evidence
from pawl.evidence.cluster_state import cluster_identity, namespace_uid
from pawl.evidence.history import History
from pawl.ledger.histories import StoredHistory
from pawl.ledger.ledger import open_ledger
from pawl.service.diagnosis import collector_for
from pawl.service.options import Options


def gather(namespace: str, path: Path, warm: bool) -> None:
    collector = collector_for(Options())
    cluster = cluster_identity(collector.kube, collector.config.cluster_id)
    uid = namespace_uid(collector.kube, namespace)
    with open_ledger() as ledger:
        stored = ledger.histories.load(cluster, namespace, uid)
        if not warm:
            stored = StoredHistory(cluster, namespace, uid, History())
        write_evidence(path, ledger.histories.record(stored, collector.gather(namespace, stored.history)))


if __name__ == "__main__":
    gather(sys.argv[1], Path(sys.argv[2]), warm=sys.argv[3] == "warm")
