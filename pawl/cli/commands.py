"""What makes the commands behave as kubectl's do: common flags, flags before the command, and help by task."""

import inspect
import os
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

import typer
from typer.core import TyperGroup

from pawl.cli import flags
from pawl.cli.invocation import WHERE, invocation
from pawl.domain.errors import UsageError

TASKS = {
    "Find and repair": ("diagnose", "changes", "run", "act", "actions"),
    "Be on call": ("status", "show", "approve", "reject", "undo", "ack", "snooze", "look", "ask"),
    "In an emergency": ("stop", "resume", "recover"),
    "Set up": ("init", "doctor", "config", "serve", "mcp", "db", "schema", "completion", "version"),
    "Decide what Pawl may do alone": ("autonomy", "breakers", "mark", "calibration"),
    "Steer an investigation": ("checkpoints", "fork", "branch", "pause", "step", "continue"),
    "Try Pawl on a local cluster": ("demo", "lab", "drill", "bench"),
}
BEFORE_THE_COMMAND = (*WHERE, "--namespace", "--output", "--selector", "-n", "-o", "-l")
"""The flags that may also come first. Each takes a value."""
SWITCHES = ("--json", "--all-namespaces", "-A")
Command = TypeVar("Command", bound=Callable[..., Any])


class Commands(typer.Typer):
    """A group of commands. Each gains `-o` if it has `--json`, and `--kubeconfig` if it has `--context`.

    With `any_context`, a command that has no use for a cluster takes both all the same, so that an alias such as
    `pawl --context prod` works for every command.
    """

    def __init__(self, any_context: bool = True, **settings: Any) -> None:
        super().__init__(rich_markup_mode=None, **settings)
        self._any_context = any_context

    def command(self, *arguments: Any, **settings: Any) -> Callable[[Command], Command]:
        register = super().command(*arguments, **settings)
        return partial(self._register, register)

    def callback(self, *arguments: Any, **settings: Any) -> Callable[[Command], Command]:
        register = super().callback(*arguments, **settings)
        return partial(self._register, register)

    def _register(self, register: Callable[..., Any], function: Command) -> Command:
        register(_with_common_flags(function, self._any_context))
        return function


def _with_common_flags(function: Callable[..., None], any_context: bool) -> Callable[..., None]:
    own = inspect.signature(function).parameters
    added: dict[str, Any] = {}
    if "context" in own:
        added["kubeconfig"] = flags.Kubeconfig
    elif any_context and "config" in own:
        added |= {"context": flags.NoContext, "kubeconfig": flags.NoKubeconfig}
    if "as_json" in own and "outputs" not in own:
        added["format"] = flags.ShortFormat if "output" in own else flags.Format

    @wraps(function)
    def command(**given: Any) -> None:
        invocation.given = {flag: str(given[flag[2:]]) for flag in WHERE if given.get(flag[2:])}
        if given.get("kubeconfig") is not None and "context" in own:
            _use_kubeconfig(given["kubeconfig"])
        if "format" in added:
            given["as_json"] = invocation.choose_format(given["format"], given["as_json"])
        function(**{name: given[name] for name in own})

    keyword = inspect.Parameter.KEYWORD_ONLY
    extra = [inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in added.items()]
    vars(command)["__signature__"] = inspect.Signature([*own.values(), *extra])
    command.__annotations__ = function.__annotations__ | added
    return command


def _use_kubeconfig(file: str) -> None:
    """Sets KUBECONFIG, so that credential plugins see it too. A missing file never stands for another cluster."""
    from pawl.config.files import expand_user

    path = expand_user(file).absolute()
    if not os.path.exists(path) or not file:  # noqa: PTH110 (Path's raises for a bad name)
        raise UsageError(f"--kubeconfig: there is no file {file!r}")
    if os.pathsep in str(path):
        raise UsageError(f"--kubeconfig takes one file, with no {os.pathsep!r} in its path. KUBECONFIG takes several")
    os.environ["KUBECONFIG"] = str(path)


class Root(TyperGroup):
    """The command `pawl` itself."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Moves the flags that come before the command, or before its subcommand, to just after it.

        As in kubectl, `help COMMAND` means `COMMAND --help`.
        """
        if invocation.program != "pawl":  # A script that completes `kubectl pawl` would replace kubectl's own.
            self.params = [each for each in self.params if not str(each.name).endswith("_completion")]
        early, names, rest = list[str](), list[str](), [*args[1:], "--help"] if args[:1] == ["help"] else list(args)
        command: Any = self
        while rest and isinstance(command, TyperGroup):
            word = rest[0]
            if word in command.commands:
                command = command.commands[word]
                names.append(rest.pop(0))
            elif word in BEFORE_THE_COMMAND:
                early, rest = [*early, *rest[:2]], rest[2:]
            elif word.partition("=")[0] in BEFORE_THE_COMMAND or word[:2] in BEFORE_THE_COMMAND or word in SWITCHES:
                early.append(rest.pop(0))
            else:
                break
        moved = [*names, *early, *rest] if names else rest
        return super().parse_args(ctx, list(map(_without_equals, moved)))

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for task, names in TASKS.items():
            summaries = ((self.commands[name].help or "").partition(". ")[0].rstrip(".") for name in names)
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), text) for name, text in zip(names, summaries, strict=True)])


def _without_equals(word: str) -> str:
    """kubectl reads `-o=json` as `-o json`."""
    return word.replace("=", "", 1) if word[:3] in ("-n=", "-o=", "-l=") and word[3:] else word
