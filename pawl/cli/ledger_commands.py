"""Runs a use case that needs only the ledger, and prints what it returns."""

from collections.abc import Callable
from typing import TypeVar

from pydantic import BaseModel

from pawl.cli.progress import Progress
from pawl.cli.terminal import out, plain, print_json
from pawl.domain.objects import Json
from pawl.ledger.ledger import Ledger, open_ledger

Shown = TypeVar("Shown", bound=BaseModel | Json)


def report(use_case: Callable[[Ledger], Shown], render: Callable[[Shown], None], as_json: bool) -> None:
    """Prints the use case's result, with `render` or as JSON."""
    with Progress("waiting for the database"), open_ledger() as ledger:
        document = use_case(ledger)
    if as_json:
        print_json(document)
    else:
        render(document)


def confirm(use_case: Callable[[Ledger], Shown], sentence: Callable[[Shown], str], as_json: bool) -> None:
    """Prints one sentence about the use case's result, or the result as JSON."""
    report(use_case, lambda document: out.print(plain(sentence(document))), as_json)
