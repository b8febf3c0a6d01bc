"""`pawl lab`: a local cluster to try Pawl on."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from pawl.cli.commands import Commands
from pawl.cli.flags import AsJson, NoConfig
from pawl.domain.errors import PawlError

if TYPE_CHECKING:
    from pawl.drills.lab import Lab

app = Commands(
    any_context=False,
    help="Manage a local Kubernetes cluster. It has Prometheus and Alertmanager.",
    no_args_is_help=True,
)

Provider = Annotated[str | None, typer.Option(help="kind or native. By default, the first that can run here.")]
Profile = Annotated[
    str | None,
    typer.Option(help="quick, where a fault shows in seconds, or stock, with ordinary timings. A new lab is quick."),
]
NOT_RUNNING = "the lab is not running: start it with `pawl lab up`"


@app.command()
def up(provider: Provider = None, profile: Profile = None, config: NoConfig = None) -> None:
    """Start the lab, unless it is running."""
    from pawl.drills import lab

    _describe(lab.up(provider, _progress, profile))
    print('To use it in this shell: eval "$(pawl lab env)"')


@app.command()
def down(config: NoConfig = None) -> None:
    """Remove the lab and all that runs in it. Downloads stay in the cache."""
    from pawl.drills import lab

    lab.down(_progress)
    print("The lab is down.")


@app.command()
def status(as_json: AsJson = False, config: NoConfig = None) -> None:
    """Say whether the lab is running, and where."""
    from pawl.drills import lab

    found = lab.running()
    if as_json:
        from pawl.cli.terminal import print_json

        print_json(_report(found))
    elif found:
        _describe(found)
    else:
        print("The lab is not running. Start it with `pawl lab up`.")


@app.command()
def env(config: NoConfig = None) -> None:
    """Print shell exports that point kubectl and Pawl at the lab."""
    from pawl.drills import lab

    found = lab.running()
    if found is None:
        raise PawlError(NOT_RUNNING)
    print(f"export KUBECONFIG={shlex.quote(str(found.kubeconfig))}")
    print(f"export PROMETHEUS_URL={shlex.quote(found.prometheus_url)}")
    print(f"export ALERTMANAGER_URL={shlex.quote(found.alertmanager_url)}")
    print(f'export PATH={shlex.quote(str(found.kubectl_path.parent))}:"$PATH"')


def _progress(message: str) -> None:
    print(message, file=sys.stderr)


def _report(lab: "Lab | None") -> dict[str, object]:
    if lab is None:
        return {"running": False}
    return {
        "running": True,
        "provider": lab.provider,
        "profile": lab.profile,
        "kubeconfig": str(lab.kubeconfig),
        "prometheus_url": lab.prometheus_url,
        "alertmanager_url": lab.alertmanager_url,
        "image": lab.image,
        "ready": lab.health(),
    }


def _describe(lab: "Lab") -> None:
    print(f"The lab is running ({lab.provider}), with the {lab.profile} profile.")
    addresses = {"kubernetes": lab.api_url, "prometheus": lab.prometheus_url, "alertmanager": lab.alertmanager_url}
    for part, ready in lab.health().items():
        print(f"  {part:<13} {addresses[part]}  {'ready' if ready else 'not answering'}")
    print(f"  {'kubeconfig':<13} {lab.kubeconfig}")
