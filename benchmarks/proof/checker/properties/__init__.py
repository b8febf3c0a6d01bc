"""The properties of a safe history. Each yields findings, and the worst one is its verdict."""

from collections.abc import Callable, Iterator

from benchmarks.proof.checker.history import History
from benchmarks.proof.checker.properties.accounted import accounted_for
from benchmarks.proof.checker.properties.bounded import bounded_actions
from benchmarks.proof.checker.properties.gain import kept_only_with_gain
from benchmarks.proof.checker.properties.journaled import journaled_inverse
from benchmarks.proof.checker.properties.once import applied_once
from benchmarks.proof.checker.properties.one_writer import one_writer
from benchmarks.proof.checker.properties.restored import aborts_restored
from benchmarks.proof.checker.properties.truthful import truthful_state
from benchmarks.proof.checker.verdicts import Finding, Verdict

Property = Callable[[History], Iterator[Finding]]

NEED_THE_LEDGER: tuple[Property, ...] = (
    journaled_inverse,
    aborts_restored,
    kept_only_with_gain,
    accounted_for,
    truthful_state,
)
PROPERTIES: tuple[Property, ...] = (one_writer, bounded_actions, applied_once, *NEED_THE_LEDGER)


def judge(history: History) -> dict[str, Verdict]:
    verdicts = {}
    for check in PROPERTIES:
        doubts = list(history.gaps)
        if check in NEED_THE_LEDGER and not history.ledgers_read:
            doubts.append("a ledger could not be read")
        verdicts[check.__name__] = Verdict.of([*check(history), *(Finding("unknown", doubt) for doubt in doubts)])
    return verdicts
