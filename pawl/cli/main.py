"""The `pawl` command."""

import sys

import typer

from pawl.domain.errors import PawlError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False, add_completion=False)


def main() -> None:
    try:
        app(prog_name="pawl")
    except PawlError as error:
        print(f"pawl: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
