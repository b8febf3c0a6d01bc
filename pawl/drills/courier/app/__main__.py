"""Runs the program that the command line names."""

import sys
import traceback
from importlib import import_module

from . import log

PROGRAMS = ("booking", "customers", "exporter", "gateway", "journal", "labels", "rating", "tariffs", "wait")

if len(sys.argv) != 2 or sys.argv[1] not in PROGRAMS:
    sys.exit(f"usage: courier {{{','.join(PROGRAMS)}}}")
try:
    import_module(f".{sys.argv[1]}", __package__).main()
except Exception as error:  # noqa: BLE001
    log.write("fatal", "exiting", error=f"{type(error).__name__}: {error}", stack=traceback.format_exc(limit=-2))
    sys.exit(1)
