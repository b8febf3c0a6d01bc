"""What `pawl init` and `pawl doctor` print."""

import shlex

from pawl.cli.tables import print_table
from pawl.cli.terminal import out, plain
from pawl.domain.objects import Json
from pawl.service.checkup.checks import Check, Status

STYLES = {Status.OK: "green", Status.FAILED: "bold red", Status.OFF: "dim"}
MARGIN = " " * 10


def print_draft(draft: Json, context: str | None) -> None:
    out.print(plain(f"Wrote {draft['file']} for the context {draft['context']}.", "bold"))
    out.print(plain(f"Prometheus: {draft['prometheus'] or 'none'}"))
    rows = [(s["namespace"], s["name"], f"now {s['value']:.3g}", f"max {s['max']:g}") for s in draft["slos"]]
    print_table("SLOs, each of which has just returned data", rows)
    checks = [(c["namespace"], f"{c['service']}:{c['port']}", c["path"]) for c in draft["checks"]]
    print_table("Checks, each of which has just passed", checks)
    print_table("Notes", [[note] for note in draft["notes"]])
    out.print("\nReview the file, and then:")
    out.print(plain(f"  export PAWL_CONFIG={shlex.quote(draft['file'])}"))
    out.print(plain("  pawl doctor" + (f" --context {shlex.quote(context)}" if context else "")))


def print_check(check: Check) -> None:
    status = plain(check.status.ljust(len(MARGIN)), STYLES.get(check.status, "bold yellow"))
    out.print(status + plain(check.name, "bold") + plain(f": {check.detail}"))
    if check.fix:
        out.print(plain(f"{MARGIN}{check.fix}"))
    for command in check.commands:
        out.print(plain(f"{MARGIN}  {command}", "cyan"))


def print_tally(checkup: Json) -> None:
    out.print("\n" + ", ".join(f"{status}: {count}" for status, count in checkup["counts"].items() if count))
