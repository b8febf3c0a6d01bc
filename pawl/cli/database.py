"""`pawl db`."""

from pathlib import Path
from typing import Annotated

import typer

from pawl.cli.commands import Commands
from pawl.cli.flags import AsJson, Config, NoConfig, invoking_user

app = Commands(help="Back up, restore, prune or stop the database.", no_args_is_help=True)
File = Annotated[Path, typer.Argument(metavar="FILE")]


@app.command()
def backup(path: File, config: NoConfig = None, as_json: AsJson = False) -> None:
    """Write the whole ledger to a new file, while Pawl runs. It holds unredacted values."""
    from pawl.cli.progress import Progress
    from pawl.cli.terminal import err, out, plain, print_json
    from pawl.service import maintenance

    with Progress("writing the backup"):
        unsettled = maintenance.back_up(
            path, lambda transaction: err.print(f"Waiting for the verdict on {transaction}.")
        )
    if as_json:
        print_json({"file": str(path), "open_transactions": unsettled})
        return
    out.print(plain(f"Wrote {path}."))
    if unsettled:
        out.print(f"Left open by a process that died, for `pawl recover` to undo: {', '.join(unsettled)}.")


@app.command()
def restore(path: File, config: NoConfig = None, as_json: AsJson = False) -> None:
    """Fill an empty database from a backup. Writes stay stopped until `pawl resume`."""
    from pawl.cli.progress import Progress
    from pawl.cli.terminal import out, plain, print_json
    from pawl.service import maintenance

    with Progress("restoring the backup"):
        unsettled = [record.id for record in maintenance.restore(path, invoking_user())]
    if as_json:
        print_json({"file": str(path), "open_transactions": unsettled})
        return
    out.print(plain(f"Restored {path}. Check `pawl status`, and then allow writes with `pawl resume`."))
    if unsettled:
        out.print(f"Open in the backup, and undone by the next Pawl that starts work: {', '.join(unsettled)}.")


@app.command()
def prune(config: Config = None, as_json: AsJson = False) -> None:
    """Delete checkpoints, evidence and versions older than service.retention. `pawl serve` does this every hour."""
    from dataclasses import asdict

    from pawl.cli.ledger_commands import confirm
    from pawl.cli.options import options_of
    from pawl.service import maintenance

    keep = options_of(config).load_config().service.retention
    sentence = (
        "Pruned the checkpoints of {runs} runs, the evidence of {incidents} incidents, {alerts} other alerts "
        "and {versions} versions of objects."
    )
    confirm(lambda ledger: asdict(maintenance.prune(ledger, keep)), lambda done: sentence.format(**done), as_json)


@app.command("stop")
def stop_database(config: NoConfig = None, as_json: AsJson = False) -> None:
    """Stop the embedded PostgreSQL. Its data stays."""
    from pawl.cli.terminal import out, print_json
    from pawl.service import maintenance

    stopped = maintenance.stop_database()
    if as_json:
        print_json({"stopped": stopped})
    else:
        out.print("The database has stopped." if stopped else "The database was not running.")
