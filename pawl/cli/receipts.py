"""Receipts, runs, trees and comparisons, as a person reads them."""

from typing import NoReturn

import typer
from rich.text import Text

from pawl.cli.tables import print_table, short_time
from pawl.cli.terminal import err, out, plain, print_json, state
from pawl.domain.objects import Json
from pawl.domain.receipts import ReceiptState
from pawl.service.steering.documents import receipt_document
from pawl.service.steering.receipts import Receipt

RULINGS = {True: ("holds", ""), False: ("fails", "bold red"), None: ("open", "dim")}
NEXT_STEPS = {
    ReceiptState.INVALID_LINEAGE: "`pawl checkpoints {parent}` lists the checkpoints.",
    ReceiptState.RESTORE_UNCERTAIN: "Fork from another checkpoint, or have Pawl look again.",
    ReceiptState.EFFECTS_UNRECONCILED: "Check each, and then run `pawl branch reconcile {branch} EFFECT`.",
    ReceiptState.NEEDS_APPROVAL: "An approver can run `pawl branch authorise {branch}`.",
    ReceiptState.CONFIG_UNPINNED: "If the difference is meant, run `pawl branch pin {branch}`.",
    ReceiptState.RESUME_READY: "Nothing is verified yet. Run `pawl run --branch {branch}` or `pawl step {branch}`.",
}


def finish_with_receipt(receipt: Receipt, as_json: bool) -> NoReturn:
    (print_json if as_json else print_receipt)(receipt_document(receipt))
    for note in receipt.notes:
        err.print(plain(note, "yellow"))
    passes = receipt.state in (ReceiptState.RESUME_READY, ReceiptState.VERIFIED)
    raise typer.Exit(0 if passes else 3 if receipt.branch else 2)


def print_receipt(receipt: Json) -> None:
    if edit := receipt["edit"]:
        edited = ", ".join(edit["classes"]) or "unchanged"
        out.print(
            plain(receipt["branch"], "bold") + plain(f" forks {receipt['parent']} at {receipt['checkpoint']}: {edited}")
        )
    print_table(
        "Gates",
        [(f"{g['number']} {g['name']}", plain(*RULINGS[g["holds"]]), g["detail"]) for g in receipt["gates"]],
    )
    print_table(
        "Effects since the checkpoint",
        [(e["id"], e["kind"], e["transaction"] or "", e["state"], _why(e)) for e in receipt["effects"]],
    )
    out.print(plain("\n") + state(receipt["state"]) + plain(f": {ReceiptState(receipt['state']).meaning}"))
    if receipt["branch"] and (fidelity := receipt["fidelity"])["level"] != "full":
        out.print(plain(f"{fidelity['level'].capitalize()} fidelity: {fidelity['detail']}.", "yellow"))
    if receipt["started"]:
        out.print(plain(f"The branch is {receipt['outcome']}: `pawl show {receipt['branch']}` tells its story."))
    elif advice := NEXT_STEPS.get(receipt["state"]):
        out.print(plain(advice.format(**receipt)))


def print_run(run: Json) -> None:
    rows = [
        (
            each["id"],
            short_time(each["at"]),
            f"after {each['node']}" if each["node"] else "at the start",
            f"before {each['next']}" if each["next"] else "at the end",
            _cost(each),
            each["gist"][:100],
        )
        for each in run["items"]
    ]
    print_table(f"Checkpoints of {run['incident']}", rows)
    if pause := run["pause"]:
        out.print(plain(f"\nPaused by {pause['actor']} until {short_time(pause['until'])}."))


def print_tree(tree: Json) -> None:
    rows = [
        (
            "  " * (each["depth"] - 1) + "└ " * bool(each["depth"]) + each["id"],
            state(each["outcome"]) if each["outcome"] else plain("not started", "dim"),
            state(each["state"]) if each["state"] else "",
            f"{', '.join(each['edit']) or 'unchanged'}, by {each['made_by']}" if each["parent"] else "",
        )
        for each in tree["items"]
    ]
    print_table("Branches", rows)


def print_comparison(comparison: Json) -> None:
    parting = comparison["first_difference"]
    rows = [
        (plain(">" * (n == parting), "bold yellow"), _cell(row["left"]), _cell(row["right"]))
        for n, row in enumerate(comparison["rows"])
    ]
    print_table("Node by node", [("", plain(comparison["left"], "bold"), plain(comparison["right"], "bold")), *rows])
    out.print("\nThey do not differ." if parting is None else "\n> marks where they first differ.")


def _why(effect: Json) -> str:
    return (
        f"on the word of {effect['decided_by']}: {effect['detail']}" if effect["decided_by"] else str(effect["detail"])
    )


def _cost(step: Json) -> str:
    seconds = f"{step['seconds']:.1f} s" if step["seconds"] else ""
    return ", ".join(filter(None, [seconds, f"{step['tokens']:,} tokens" * bool(step["tokens"])]))


def _cell(step: Json | None) -> Text:
    return plain(f"{step['node']}: {step['gist']}"[:60] if step else "")
