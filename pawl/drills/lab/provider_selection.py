"""Chooses the provider that runs the lab's node."""

from pathlib import Path

from pawl.domain.errors import UsageError
from pawl.drills.lab.errors import LabError
from pawl.drills.lab.kind import KindProvider
from pawl.drills.lab.native.provider import NativeProvider
from pawl.drills.lab.provider import Provider

PROVIDERS: dict[str, type[Provider]] = {"kind": KindProvider, "native": NativeProvider}


def check_name(name: str | None) -> None:
    if name is not None and name not in PROVIDERS:
        raise UsageError(f"there is no lab provider {name!r}: choose {' or '.join(PROVIDERS)}")


def choose(wanted: str | None, directory: Path) -> str:
    obstacles = []
    for name in [wanted] if wanted else PROVIDERS:
        obstacle = PROVIDERS[name](directory).obstacle()
        if obstacle is None:
            return name
        obstacles.append(f"The {name} provider {obstacle}.")
    raise LabError(" ".join(["the lab cannot run here.", *obstacles]))
