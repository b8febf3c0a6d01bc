"""What `undo`, `recover` and `stop` print."""

from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import typer

from pawl.cli.options import with_progress
from pawl.cli.repair_output import attempt_lines
from pawl.cli.terminal import out, plain, print_json
from pawl.domain.objects import Value
from pawl.service.options import Options
from pawl.service.recovery import RecoveryResult
from pawl.service.views import TransactionView


class RecoveryView(Value):
    transactions: list[TransactionView]
    problems: list[str]


def report_recovery(
    settle: Callable[[Options], RecoveryResult], config: Path | None, context: str | None, as_json: bool
) -> NoReturn:
    with with_progress(config, context) as options:
        recovery = settle(options)
    transactions = list(map(TransactionView.of, recovery.transactions))
    if as_json:
        print_json(RecoveryView(transactions=transactions, problems=recovery.problems))
    else:
        for line in (line for transaction in transactions for line in attempt_lines(transaction)):
            out.print(line)
        for problem in recovery.problems:
            out.print(plain(problem, "bold red"))
        if not transactions and not recovery.problems:
            out.print("No transaction was open.")
    raise typer.Exit(recovery.exit_code)
