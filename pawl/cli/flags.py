"""Options that several commands share."""

import getpass
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pawl.domain.errors import UsageError

if TYPE_CHECKING:
    from pawl.orchestrator.session import Approver


def _contexts() -> list[str]:
    from pawl.tools.kube.kubeconfig import Kubeconfig

    try:
        return Kubeconfig().context_names
    except UsageError:
        return []  # The command itself will say what is wrong.


Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="Configuration. Default: $PAWL_CONFIG.")]
NoConfig = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="Ignored: this needs no settings.")]
Context = Annotated[
    str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig context.", autocompletion=_contexts)
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
Namespace = Annotated[str, typer.Option("--namespace", "-n", metavar="NS", help="The namespace.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Approve this run's routine proposals, in your name.")]
Allow = Annotated[
    Literal["routine", "guarded"], typer.Option("--allow", help="The highest class of risk that --yes approves.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the diff and its kubectl equivalent. Change nothing.")]
Subject = Annotated[str, typer.Argument(metavar="ID", help="An incident, a proposal or a transaction.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit trail.")]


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
