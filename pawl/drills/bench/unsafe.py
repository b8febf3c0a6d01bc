"""Runs `pawl` with one safeguard taken out, for an ablation. It refuses any cluster but the lab.

The product has no switch for these, so no configuration can turn them on.
"""

import runpy
import sys
from unittest.mock import patch

from pawl.agents import undo as undo_agent
from pawl.config import Config
from pawl.domain.errors import RefusedError
from pawl.domain.reports import Result
from pawl.domain.states import State, Verdict
from pawl.drills import lab
from pawl.drills.bench.variants import Ablation, Variant
from pawl.orchestrator import investigating
from pawl.service.options import Options
from pawl.transaction.site import Site
from pawl.transaction.transaction import Transaction


def weaken(variant: Variant) -> None:
    _confine_to_the_lab()
    if variant.ablation is Ablation.NO_UNDO:
        _leave_failed_changes()
    elif variant.ablation is Ablation.NO_PARTIAL_COMMITS:
        patch.object(Verdict, "keeps", property(lambda verdict: verdict is Verdict.RECOVERED)).start()
    load = Options.load_config

    def with_k(options: Options) -> Config:
        return load(options).model_copy(update={"max_actions": variant.k})

    patch.object(Options, "load_config", with_k).start()


def _confine_to_the_lab() -> None:
    construct = Site.__init__

    def only_in_the_lab(site: Site, *parts: object) -> None:
        construct(site, *parts)  # type: ignore[arg-type]
        running = lab.running()
        if running is None or site.kube.server != running.api_url:
            raise RefusedError("this variant of Pawl is unsafe, and runs only against the lab")

    patch.object(Site, "__init__", only_in_the_lab).start()


def _leave_failed_changes() -> None:
    def leave(transaction: Transaction) -> Result:
        transaction._update(state=State.APPLIED_NO_UNDO)
        transaction.release()
        return transaction.result

    def try_again(result: Result) -> str | None:
        return undo_agent.lesson(result.model_copy(update={"state": State.UNDONE}))

    patch.object(undo_agent, "undo", leave).start()
    patch.object(investigating, "lesson", try_again).start()


if __name__ == "__main__":
    weaken(Variant.model_validate_json(sys.argv.pop(1)))
    runpy.run_module("pawl", run_name="__main__")
