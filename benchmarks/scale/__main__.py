"""Measures Pawl's speed: on the shop among 100 custom kinds, at 5,000 pods, and with twenty incidents at once.

python -m benchmarks.scale [--output FILE] [--only PART ...] [--rounds N] [--custom-kinds N]

It needs what the native lab needs, and runs one cluster at a time. A lab that is already up stays up.

Each large cluster is a real API server and etcd, with no controllers or kubelet. One application of five pods is
created through the API and copied in etcd, and three copies are then broken. Commands are timed as whole processes,
and a diagnosis that does not name exactly the broken objects fails the run.

The watcher and repairs are not measured on one namespace of 5,000 pods. `twenty_incidents` runs only when it is named.
"""

import argparse
import json
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path

from benchmarks.scale import crowd, definitions, shop_diagnosis, watching
from benchmarks.scale.control_plane import control_plane
from benchmarks.scale.diagnoses import beside_kubectl, diagnose
from benchmarks.scale.population import Layout, add_config_maps, break_one, break_three, fill
from pawl.domain.objects import Json, Ref
from pawl.drills import lab as labs
from pawl.drills.bench.provenance import provenance

LARGE, UNDIVIDED = Layout(100, 10), Layout(1, 1_000)
INCIDENTS = 20
PARTS = ("shop", "watcher", "everywhere", "config_maps", "one_namespace", "twenty_incidents")
"""In the order in which they run. The watcher needs the large cluster unbroken, and `config_maps` adds to it."""
SHORT_ROUNDS = 3
"""Runs of a command that takes only seconds."""


class Parts:
    """Each part of the benchmark. Those that measure on the large cluster share one."""

    def __init__(self, rounds: int, custom_kinds: int) -> None:
        self._rounds, self._custom_kinds = rounds, custom_kinds
        self._stack = ExitStack()
        self._causes: list[Ref] = []

    def shop(self) -> Json:
        with _lab() as lab:
            return shop_diagnosis.measure(lab, custom_kinds=100, rounds=5)

    def watcher(self) -> Json:
        figures = watching.watch(self._large, LARGE, self._broken)
        return {"custom_kinds": self._custom_kinds, **figures}

    def everywhere(self) -> Json:
        figures = beside_kubectl(self._large, self._broken(), self._rounds)
        return {"pods": LARGE.pods, "namespaces": LARGE.namespaces, "custom_kinds": self._custom_kinds, **figures}

    def config_maps(self) -> Json:
        cause = self._broken()[-1]
        without = diagnose(self._large, [cause], SHORT_ROUNDS, "-n", cause.namespace)
        add_config_maps(self._large, cause.namespace, megabytes=20)
        return {"without": without, "beside_20_mb": diagnose(self._large, [cause], SHORT_ROUNDS, "-n", cause.namespace)}

    def one_namespace(self) -> Json:
        self.close()
        with control_plane() as plane:
            fill(plane, UNDIVIDED)
            cause = break_one(plane.lab, UNDIVIDED)
            return {"pods": UNDIVIDED.pods, **diagnose(plane.lab, [cause], SHORT_ROUNDS, "-n", cause.namespace)}

    def twenty_incidents(self) -> Json:
        self.close()
        with _lab() as lab:
            return crowd.repair_all(lab, INCIDENTS, workers=INCIDENTS)

    def close(self) -> None:
        """Takes the large cluster down."""
        self._stack.close()

    @cached_property
    def _large(self) -> labs.Lab:
        plane = self._stack.enter_context(control_plane())
        fill(plane, LARGE)
        self._stack.enter_context(definitions.installed(plane.lab, self._custom_kinds, LARGE.place(0)[0]))
        return plane.lab

    def _broken(self) -> list[Ref]:
        self._causes = self._causes or break_three(self._large, LARGE)
        return self._causes


@contextmanager
def _lab() -> Iterator[labs.Lab]:
    with ExitStack() as stack:
        if not labs.running():
            stack.callback(labs.down)
        yield labs.up()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, help="the parts that are not run stay as they are in it")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS[:-1], help="default: all but the last")
    parser.add_argument("--rounds", type=int, default=1, help="of `diagnose -A` and of kubectl")
    parser.add_argument("--custom-kinds", type=int, default=0, help="how many CRDs the large cluster has")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the control planes are taken down.
    results: Json = {}
    with closing(Parts(options.rounds, options.custom_kinds)) as parts:
        for name in (name for name in PARTS if name in options.only):
            results[name] = {**provenance("native"), **_attempted(getattr(parts, name))}
            print(json.dumps({name: results[name]}), flush=True)
            if options.output:
                earlier = json.loads(options.output.read_text()) if options.output.exists() else {}
                kept = {part: earlier[part] for part in PARTS if part in earlier}
                options.output.write_text(json.dumps(kept | results, indent=2) + "\n")
    if wrongs := [f"{name}: {wrong}" for name, result in results.items() for wrong in _wrongs(result)]:
        sys.exit("\n".join(wrongs))


def _attempted(part: Callable[[], Json]) -> Json:
    """A part's figures. One that fails says so in their place, and the later parts still run."""
    began = time.monotonic()
    try:
        figures = part()
    except labs.LabError as error:
        traceback.print_exc()
        figures = {"wrong": f"it could not be measured: {error}"}
    return {**figures, "took_s": round(time.monotonic() - began)}


def _wrongs(result: Json) -> Iterator[object]:
    for key, value in result.items():
        if key == "wrong" and value:
            yield value
        elif isinstance(value, dict):
            yield from _wrongs(value)


if __name__ == "__main__":
    main()
