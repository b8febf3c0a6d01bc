"""Runs the service that the command line names."""

import logging
import os
import sys
from importlib import import_module

from .server import serve

name = sys.argv[1]
logging.basicConfig(level=os.environ.get("LOG_LEVEL", "INFO"), format=f"%(asctime)s %(levelname)s {name} %(message)s")
serve(import_module(f".{name}", __package__).routes())
