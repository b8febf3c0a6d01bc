"""`pawl demo --serve`: the real service finds the demo's fault, and leaves the answer to whoever opens the console."""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import typer
import yaml

from pawl.cli.terminal import err, out, plain, print_json
from pawl.cli.tour import Demo, break_shop, chapter, set_up
from pawl.config.section import Secret
from pawl.config.service import Role, Token
from pawl.domain.errors import PawlError
from pawl.drills import shop
from pawl.drills.lab import wait_until
from pawl.interfaces.console.passes import Passes
from pawl.interfaces.keyring import Keyring
from pawl.ledger.ledger import Ledger, open_ledger
from pawl.ledger.proposals import Proposal
from pawl.service.options import Options
from pawl.service.sites import cluster_of

LONGEST_SERVE = 4 * 3_600
STEP_TIMEOUT = 180
TOKEN_VARIABLE = "PAWL_DEMO_TOKEN"
TOKEN = Token(name="demo", roles=[Role.ADMIN], secret=Secret(env=TOKEN_VARIABLE))


@dataclass(frozen=True)
class ServeProcess:
    """A `pawl serve` that the demo started, and its log."""

    process: subprocess.Popen[bytes]
    log: Path

    @property
    def console(self) -> str | None:
        lines = (json.loads(line) for line in self.log.read_text("utf-8").split("\n")[:-1] if line.startswith("{"))
        return next((line["console"] for line in lines if "console" in line), None)

    def until(self, condition: Callable[[], object], what: str) -> None:
        wait_until(
            lambda: self.process.poll() is not None or bool(condition()), f"{what} (see {self.log})", STEP_TIMEOUT
        )
        self.check()

    def check(self) -> None:
        if self.process.poll() is not None:
            last_line = self.log.read_text("utf-8").strip().rpartition("\n")[2].removeprefix("pawl: ")
            raise PawlError(f"the service ended: {last_line}")


def host(fault_name: str, namespace: str, port: int, as_json: bool) -> None:
    """`pawl demo --serve`: the real service finds the fault, and whoever opens the console answers its proposal."""
    demo = set_up(fault_name, namespace, as_json)
    cluster, os.environ[TOKEN_VARIABLE] = cluster_of(Options(demo.config)), secrets.token_urlsafe(24)
    with open_ledger() as ledger:
        ledger.sightings.forget(cluster, namespace)  # What was observed there is of an earlier demo's shop.
        drill = ledger.drills.register(cluster, namespace, LONGEST_SERVE + 4 * STEP_TIMEOUT)
        try:
            chapter(3, "Start `pawl serve`, which sees the shop healthy")
            with _serving(demo, port) as server:
                server.until(lambda: server.console, "the service to start")
                server.until(lambda: ledger.sightings.last(cluster, namespace).healthy_since, "its first look")
                break_shop(demo, fault_name, 4)
                chapter(5, "Pawl finds the fault, and asks you")
                server.until(lambda: _waiting(ledger, drill), "a proposal")
                _print_sign_in_link(demo, ledger, server, _waiting(ledger, drill)[0])
                with suppress(KeyboardInterrupt, subprocess.TimeoutExpired):
                    server.process.wait(LONGEST_SERVE)
                    server.check()
        finally:
            ledger.drills.end(drill, fault_name)
            for proposal in _waiting(ledger, drill):
                ledger.proposals.withdraw(proposal.id, "the demo is over")
    err.print("\nThe service has stopped. The lab is still running, until `pawl lab down; pawl db stop`.")


@contextmanager
def _serving(demo: Demo, port: int) -> Iterator[ServeProcess]:
    config, log = (demo.config.with_suffix(suffix) for suffix in (".serve.yaml", ".serve.log"))
    service = {
        "namespaces": [demo.namespace],
        "watcher": {"interval": 2},
        "tokens": [TOKEN.model_dump(mode="json", exclude_none=True)],
    }
    settings = {"service": service, "writes": {"lease_namespace": demo.namespace}}
    config.write_text(yaml.safe_dump(shop.pawl_config(demo.cluster, demo.namespace) | settings), "utf-8")
    command = [sys.executable, "-m", "pawl", "serve", "--config", str(config), "--port", str(port)]
    with log.open("wb") as output, subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=output) as process:
        try:
            yield ServeProcess(process, log)
        finally:
            process.terminate()  # It first undoes a change that is open.


def _waiting(ledger: Ledger, drill: str) -> list[Proposal]:
    return [proposal for proposal in ledger.proposals.pending() if proposal.drill == drill]


def _print_sign_in_link(demo: Demo, ledger: Ledger, server: ServeProcess, proposal: Proposal) -> None:
    keyring, token = Keyring([TOKEN]), TOKEN.secret.read()
    caller = keyring.caller_with(f"Bearer {token}")
    assert caller
    secret = Passes(ledger, keyring).issue(caller, as_link=True).secret
    link = f"{server.console}sign-in?link={secret}&next=/console/incidents/{proposal.incident}"
    if demo.as_json:
        print_json({"link": link, "console": server.console, "token": token, "incident": proposal.incident})
    else:
        out.print(plain(f"A proposal waits for you: {proposal.preview.plan.summary}", "bold"))
        out.print(plain(f"\n  {link}\n", "bold blue"))
        out.print(f"The link signs one browser in. In another, open {server.console} and give the token {token}")
        out.print("Ctrl-C ends the demo.")
        if out.is_terminal:
            typer.launch(link)
    sys.stdout.flush()
