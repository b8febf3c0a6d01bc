"""The options that say which of a database's clusters a command is for."""

from typing import Annotated

import typer

from pawl.domain.errors import UsageError

Cluster = Annotated[
    str | None, typer.Option("--cluster", metavar="ID", help="Default: `cluster_id`, or else that of the context.")
]
AllClusters = Annotated[bool, typer.Option("--all-clusters", help="Every cluster that shares the database.")]


def named_cluster(cluster: str | None, all_clusters: bool) -> str | None:
    if cluster and all_clusters:
        raise UsageError("give either --cluster or --all-clusters")
    return "*" if all_clusters else cluster


def in_words(cluster: str) -> str:
    return "every cluster" if cluster == "*" else f"cluster {cluster}"
