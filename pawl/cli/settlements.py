"""What `undo`, `recover` and `stop` print."""

from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import typer

from pawl.cli.progress import Progress
from pawl.cli.reporting import attempt_lines
from pawl.cli.terminal import out, plain, print_json
from pawl.domain.objects import Value
from pawl.service.options import Options
from pawl.service.settling import Settlement
from pawl.service.views import TransactionView


class SettlementView(Value):
    transactions: list[TransactionView]
    problems: list[str]


def report_settlement(
    settle: Callable[[Options], Settlement], config: Path | None, context: str | None, as_json: bool
) -> NoReturn:
    with Progress() as progress:
        settlement = settle(Options(config, context, progress))
    transactions = list(map(TransactionView.of, settlement.transactions))
    if as_json:
        print_json(SettlementView(transactions=transactions, problems=settlement.problems))
    else:
        for line in (line for transaction in transactions for line in attempt_lines(transaction)):
            out.print(line)
        for problem in settlement.problems:
            out.print(plain(problem, "bold red"))
        if not transactions and not settlement.problems:
            out.print("No transaction was open.")
    raise typer.Exit(settlement.exit_code)
