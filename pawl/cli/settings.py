"""`pawl config`."""

import json
from pathlib import Path

import typer

from pawl.cli.commands import Commands
from pawl.cli.flags import AsJson, Config, Context
from pawl.cli.invocation import invocation

app = Commands()


@app.callback(invoke_without_command=True)
def by_default(invoked: typer.Context, config: Config = None, context: Context = None, as_json: AsJson = False) -> None:
    """Print the settings in force, or trust ./pawl.yaml."""
    if invoked.invoked_subcommand is None:
        view(config, context, as_json)


@app.command()
def trust() -> None:
    """Let Pawl read ./pawl.yaml without --config. Read it first: it says where credentials and logs go."""
    from pawl.cli.terminal import out, plain
    from pawl.config.files import read_text
    from pawl.config.trust import NAME
    from pawl.service.options import trusted_files

    text = read_text(Path(NAME))
    trusted_files().add(path := Path(NAME).absolute(), text)
    out.print(plain(f"Pawl now reads {path} when you run it in this directory."))
    out.print("After an edit to any setting, it asks for your trust again.")


@app.command()
def view(config: Config = None, context: Context = None, as_json: AsJson = False) -> None:
    """Print the settings in force, and where each came from. Credentials are hidden."""
    from pawl.cli.options import options_of
    from pawl.cli.terminal import plain, print_json, print_table
    from pawl.service.settings import DEFAULT, settings_in_force

    found = settings_in_force(options_of(config, context), "--kubeconfig" in invocation.given)
    if as_json:
        print_json(found)
        return
    tables = {
        "In use": found.environment,
        "Set in the configuration": [each for each in found.settings if each.source != DEFAULT],
        "Defaults": [each for each in found.settings if each.source == DEFAULT],
    }
    for title, settings in tables.items():
        print_table(title, [(each.name, plain(each.source, "dim"), _in_one_line(each.value)) for each in settings])


def _in_one_line(value: object) -> str:
    return "not set" if value is None else " ".join(value.split()) if isinstance(value, str) else json.dumps(value)
