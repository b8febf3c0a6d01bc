"""The `pawl` command. Commands import what they need when they run, which keeps `--help` instant."""

import gc
import io
import signal
import sys
import traceback
from typing import Annotated

import typer

from pawl.cli import bench, database, demo, forks, governance, lab, oncall, repair, service, settings, setup
from pawl.cli.commands import Root
from pawl.cli.invocation import invocation
from pawl.domain.errors import PawlError

app = typer.Typer(
    cls=Root,
    help="Finds, explains and repairs incidents on Kubernetes, and keeps no change that is not measured to help.",
    epilog="-n, -o, --context, --kubeconfig and --config may also come before the command.\n\n"
    "Exit status: 0 healthy or resolved, 1 error, 2 usage or configuration, 3 needs a person.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (repair, oncall, service, setup, governance, forks, demo, bench):
    app.add_typer(commands.app)
app.add_typer(settings.app, name="config")
app.add_typer(forks.branch, name="branch")
app.add_typer(governance.breakers, name="breakers")
app.add_typer(governance.autonomy, name="autonomy")
app.add_typer(database.app, name="db")
app.add_typer(lab.app, name="lab")


def _print_version(asked: bool) -> None:
    if asked:
        setup.version()
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print Pawl's version.")
    ] = False,
) -> None:
    pass


def as_kubectl_plugin() -> None:
    """The program `kubectl-pawl`, which kubectl runs for `kubectl pawl`."""
    invocation.program = "kubectl pawl"
    main()


def main() -> None:
    gc.set_threshold(50_000)  # At the default, collecting during imports costs a fifth of the start-up time.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A log line may hold what the locale cannot print.
    # Like Ctrl-C, a closed terminal or a plain `kill` undoes what is open on the way out.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    try:
        app(prog_name=invocation.program, complete_var="_PAWL_COMPLETE")
    except PawlError as error:
        from pawl.domain.redaction import redact_text

        print(f"pawl: {invocation.reworded(redact_text(str(error)))}", file=sys.stderr)
        sys.exit(error.exit_code)
    except Exception:  # noqa: BLE001 - A bug's message may quote its input, credentials included.
        from pawl.domain.redaction import redact_text

        print(redact_text(traceback.format_exc()), file=sys.stderr)
        sys.exit(1)
    finally:
        gc.freeze()  # Python would otherwise search all its objects for garbage on the way out.
