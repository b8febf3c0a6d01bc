"""Runs `pawl` with one safeguard patched out, for an ablation. It refuses any cluster but the lab.

python -m benchmarks.unsafe VARIANT run ...

The product has no switch for these and the wheel does not hold this file, so no installation can turn them on.
"""

import runpy
import sys
from unittest.mock import patch

from pawl.agents import undo as undo_agent
from pawl.config import Config
from pawl.domain.errors import RefusedError
from pawl.domain.plans import MAX_ACTIONS
from pawl.domain.reports import Attempt, TransactionResult
from pawl.domain.states import State, Verdict
from pawl.drills import lab
from pawl.drills.bench.variants import K_VALUES, Launcher, Variant
from pawl.orchestrator.nodes import investigate
from pawl.service.options import Options
from pawl.transaction.context import ClusterContext
from pawl.transaction.transaction import Transaction

LARGER_K = {f"k={k}": k for k in range(MAX_ACTIONS + 1, max(K_VALUES) + 1)}
LABELS = {
    "no-undo": "no undo",
    "no-partial-commits": "no partial commits",
    **{name: f"K={k}" for name, k in LARGER_K.items()},
}


def unsafe_variant(name: str) -> Variant:
    """The benchmark's agent that starts Pawl through this module."""
    return Variant(launcher=Launcher(label=LABELS[name], command=(sys.executable, "-m", "benchmarks.unsafe", name)))


def weaken(name: str) -> None:
    _confine_to_the_lab()
    if name == "no-undo":
        _leave_failed_changes()
    elif name == "no-partial-commits":
        patch.object(Verdict, "keeps", property(lambda verdict: verdict is Verdict.RECOVERED)).start()
    else:
        _allow_actions(LARGER_K[name])


def _allow_actions(k: int) -> None:
    load = Options.load_config

    def with_k(options: Options) -> Config:
        return load(options).model_copy(update={"max_actions": k})

    patch.object(Options, "load_config", with_k).start()


def _confine_to_the_lab() -> None:
    construct = ClusterContext.__init__

    def only_in_the_lab(site: ClusterContext, *parts: object) -> None:
        construct(site, *parts)  # type: ignore[arg-type]
        running = lab.running()
        if running is None or site.kube.server != running.api_url:
            raise RefusedError("this variant of Pawl is unsafe, and runs only against the lab")

    patch.object(ClusterContext, "__init__", only_in_the_lab).start()


def _leave_failed_changes() -> None:
    def leave(transaction: Transaction) -> TransactionResult:
        transaction._update(state=State.APPLIED_NO_UNDO)
        transaction.release()
        return transaction.result

    def try_again(attempt: Attempt) -> str | None:
        as_if_undone = attempt.result.model_copy(update={"state": State.UNDONE})
        return undo_agent.reason_to_stop(attempt.model_copy(update={"result": as_if_undone}))

    patch.object(undo_agent, undo_agent.undo.__name__, leave).start()
    patch.object(investigate, undo_agent.reason_to_stop.__name__, try_again).start()


if __name__ == "__main__":
    weaken(sys.argv.pop(1))
    runpy.run_module("pawl", run_name="__main__")
