"""`pawl demo`."""

from typing import Annotated

import typer

from pawl.cli.flags import AsJson, NoConfig


def demo(
    fault: Annotated[
        str, typer.Option(metavar="NAME", help="target-port, scaled-to-zero, bad-image or config-flag.")
    ] = "target-port",
    config: NoConfig = None,
    as_json: AsJson = False,
) -> None:
    """Start the lab, break its shop, and watch the repair."""
    from pawl.cli.tour import tour

    tour(fault, as_json)
