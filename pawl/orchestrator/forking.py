"""Starts a new thread from a checkpoint. LangGraph's own fork stays in the parent's thread, and moves its head."""

from langgraph.graph import START

from pawl.domain.errors import LedgerError
from pawl.ledger.branches import Fork
from pawl.ledger.ledger import Ledger
from pawl.orchestrator.checkpoints import open_checkpoints
from pawl.orchestrator.graph import Channels, build
from pawl.orchestrator.investigation import Investigation
from pawl.orchestrator.stamps import Stamp
from pawl.orchestrator.threads import Checkpoint, address


def copy_thread(ledger: Ledger, point: Checkpoint, fork: Fork, state: Investigation | None) -> None:
    """Starts the fork's thread with a copy of `point`, followed by a checkpoint that holds `state`, if there is one.

    LangGraph's own fork would stay in the parent's thread, and move its head.
    """
    saver = open_checkpoints(ledger.database)
    source = saver.get_tuple(address(point.run, point.id))
    if source is None:
        raise LedgerError(f"the checkpoint {point.id} has gone")
    copy = saver.put(address(fork.run), source.checkpoint, source.metadata, source.checkpoint["channel_versions"])
    if state is None:
        return
    stored = state.model_dump(mode="json")
    stamp = Stamp.of(stored, ledger.families.position(fork.id), point.stamp.pins, point.stamp.world)
    channels = Channels(investigation=stored, stamp=stamp.model_copy(update={"node": START}).model_dump(mode="json"))
    build(saver).update_state(copy, channels, as_node=START)
