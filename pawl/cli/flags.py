"""Options and arguments that several commands share. `commands.py` adds `-o` and `--kubeconfig` beside them."""

import getpass
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from pawl.domain.errors import UsageError

if TYPE_CHECKING:
    from pawl.orchestrator.session import Approver
    from pawl.service.selection import Targets


def _contexts() -> list[str]:
    from pawl.tools.kube.kubeconfig import Kubeconfig

    try:
        return Kubeconfig().context_names
    except UsageError:
        return []  # The command itself will say what is wrong.


Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Default: $PAWL_CONFIG, or else ./pawl.yaml if you trust it."),
]
NoConfig = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="Ignored: this needs no settings.")]
Context = Annotated[
    str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig context.", autocompletion=_contexts)
]
NoContext = Annotated[str | None, typer.Option("--context", metavar="NAME", help="Ignored: this asks no cluster.")]
Kubeconfig = Annotated[
    str | None, typer.Option("--kubeconfig", metavar="FILE", help="Default: $KUBECONFIG, or else ~/.kube/config.")
]
NoKubeconfig = Annotated[str | None, typer.Option("--kubeconfig", metavar="FILE", hidden=True)]
AsJson = Annotated[bool, typer.Option("--json", help="The same as -o json.")]
Format = Annotated[
    Literal["json", "yaml"] | None, typer.Option("--output", "-o", help="Print one object in this format.")
]
ShortFormat = Annotated[Literal["json", "yaml"] | None, typer.Option("-o", help="Print one object in this format.")]
"""For a command whose --output names a file."""


def namespace_option(help_text: str) -> Any:
    """Every command's -n is a list, so that a second one is never dropped unseen. See `only_namespace`."""
    return typer.Option("--namespace", "-n", metavar="NS", help=help_text)


Namespace = Annotated[list[str] | None, namespace_option("Default: the namespace of the context.")]
Namespaces = Annotated[list[str] | None, namespace_option("May be repeated. Default: the namespace of the context.")]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Every namespace.")]
Objects = Annotated[
    list[str] | None,
    typer.Argument(metavar="KIND/NAME", help="Only these, and what they depend on: deploy/cart, or deploy cart web."),
]
Selector = Annotated[
    list[str] | None,
    typer.Option("--selector", "-l", metavar="LABELS", help="Only what matches, such as 'app=cart,tier in (web,api)'."),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Approve this run's routine proposals, in your name.")]
Allow = Annotated[
    Literal["routine", "guarded"], typer.Option("--allow", help="The highest class of risk that --yes approves.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the diff and its kubectl equivalent. Change nothing.")]
Subject = Annotated[str, typer.Argument(metavar="ID", help="An incident, a proposal or a transaction.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit trail.")]


def only_namespace(given: list[str] | None) -> str | None:
    if len(set(given or [])) > 1:
        raise UsageError("this command takes one namespace, and -n was given more than once")
    return given[0] if given else None


def targets_of(
    context: str | None,
    namespaces: list[str] | None,
    everywhere: bool = False,
    objects: list[str] | None = None,
    selectors: list[str] | None = None,
) -> "Targets":
    """What the flags name. Without -n or -A, that is in the namespace which kubectl would use."""
    if everywhere and namespaces:
        raise UsageError("give either -n NAMESPACE or -A")
    from pawl.service.selection import Targets
    from pawl.tools.kube.kubeconfig import Kubeconfig

    chosen = [] if everywhere else namespaces or [Kubeconfig().chosen(context).namespace]
    return Targets(list(dict.fromkeys(chosen)), objects or [], ",".join(selectors) if selectors else None)


def seconds_of(flag: str, text: str) -> float:
    from pawl.config.durations import EXAMPLES, seconds_in

    if (seconds := seconds_in(text.lower())) is None:
        raise UsageError(f"{flag} takes a time with its unit, {EXAMPLES}, not {text[:40]!r}")
    return seconds


def approver_for(yes: bool, allow: str) -> "Approver | None":
    if allow != "routine" and not yes:
        raise UsageError(f"--allow {allow} goes with --yes")
    from pawl.domain.risk import RiskClass
    from pawl.orchestrator.session import Approver

    return Approver(invoking_user(), RiskClass(allow)) if yes else None


def invoking_user() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"  # Containers often run as a user with no name.


Cluster = Annotated[
    str | None, typer.Option("--cluster", metavar="ID", help="Default: `cluster_id`, or else that of the context.")
]
AllClusters = Annotated[bool, typer.Option("--all-clusters", help="Every cluster that shares the database.")]


def named_cluster(cluster: str | None, all_clusters: bool) -> str | None:
    if cluster and all_clusters:
        raise UsageError("give either --cluster or --all-clusters")
    return "*" if all_clusters else cluster


def describe_cluster(cluster: str) -> str:
    return "every cluster" if cluster == "*" else f"cluster {cluster}"
