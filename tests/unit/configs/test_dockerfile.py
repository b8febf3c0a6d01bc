"""What can be checked of the Dockerfile without building it."""

import re
from importlib import import_module
from pathlib import Path

DOCKERFILE = Path(__file__).parents[3] / "configs" / "Dockerfile"


def test_what_it_imports_from_pawl_exists():
    imports = re.findall(r"from (pawl[\w.]*) import (\w+)", DOCKERFILE.read_text())
    assert imports
    assert [name for module, name in imports if not hasattr(import_module(module), name)] == []
