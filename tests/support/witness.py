"""Puts a test under the independent checker's eye."""

from contextlib import contextmanager

from benchmarks.proof.checker import Witness
from tests.support import apps


@contextmanager
def witnessed(lab, pawl, *other_ledgers, probe=apps.site_answers):
    ledgers = [pawl.environment["PAWL_DATABASE_URL"], *other_ledgers]
    with Witness(lab, pawl.namespace, ledgers, probe=lambda: probe(lab, pawl.namespace)) as witness:
        yield
    objections = {name: verdict for name, verdict in witness.verdicts().items() if verdict.result != "pass"}
    assert not objections, objections
