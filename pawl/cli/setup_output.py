"""What `pawl init` and `pawl doctor` print."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from pawl.cli.invocation import invocation
from pawl.cli.terminal import out, plain, print_json, print_table
from pawl.config.trust import NAME
from pawl.domain.redaction import printable
from pawl.service.doctor.results import CheckStatus, DoctorCheck, count_by_status
from pawl.service.init.draft import Draft
from pawl.service.options import trusted_files
from pawl.tools.telemetry_client import address_of

STYLES = {CheckStatus.OK: "green", CheckStatus.FAILED: "bold red", CheckStatus.OFF: "dim"}
MARGIN = " " * 10


def print_draft(draft: Draft, path: Path) -> None:
    out.print(plain(f"Wrote {path} for the context {draft.context}.", "bold"))
    out.print(plain(f"Prometheus: {address_of(draft.prometheus) if draft.prometheus else 'none'}"))
    rows = [(d.slo.namespace, d.slo.name, f"now {d.value:.3g}", f"max {d.slo.max:g}") for d in draft.slos]
    print_table("SLOs, each of which has just returned data", rows)
    checks = [(check.namespace, f"{check.service}:{check.port}", check.path) for check in draft.checks]
    print_table("Checks, each of which has just passed", checks)
    print_table("Notes", [[note] for note in draft.notes])
    out.print("\nReview the file, and then:")
    if path != Path(NAME).absolute() or path not in trusted_files() or os.environ.get("PAWL_CONFIG"):
        out.print(plain(f"  export PAWL_CONFIG={shlex.quote(str(path))}"))
    out.print(plain(f"  {invocation.command('doctor')}"))


def print_draft_json(draft: Draft, path: Path | None) -> None:
    """Includes the draft's text if it was not written to a file."""
    check_fields = {"name", "namespace", "service", "port", "path"}
    document = {
        "file": path and str(path),
        "context": draft.context,
        "prometheus": draft.prometheus and address_of(draft.prometheus),
        "slos": [each.slo.model_dump(exclude_none=True) | {"value": each.value} for each in draft.slos],
        "checks": [check.model_dump(include=check_fields) for check in draft.checks],
        "notes": draft.notes,
    }
    print_json(document if path else document | {"text": draft.text})


def print_check(check: DoctorCheck) -> None:
    status = plain(check.status.ljust(len(MARGIN)), STYLES.get(check.status, "bold yellow"))
    out.print(status + plain(check.name, "bold") + plain(f": {check.detail}"))
    if check.fix:
        out.print(plain(f"{MARGIN}{check.fix}"))
    for command in check.commands:
        out.print(plain(f"{MARGIN}  {command}", "cyan"))


def print_counts(checks: Sequence[DoctorCheck]) -> None:
    out.print("\n" + ", ".join(f"{status}: {count}" for status, count in count_by_status(checks).items() if count))


def print_checks_json(checks: Sequence[DoctorCheck]) -> None:
    counts = {status.value: count for status, count in count_by_status(checks).items()}
    print_json({"counts": counts, "checks": [asdict(check) | {"detail": printable(check.detail)} for check in checks]})
