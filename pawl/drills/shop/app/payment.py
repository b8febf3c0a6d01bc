"""Takes the money."""

import os
import secrets
from decimal import Decimal
from pathlib import Path
from typing import Any

from .server import Query, Routes


def enabled(flag: str) -> bool:
    """Flags are read at each request, so a change needs no restart."""
    path = Path(os.environ["FLAGS_DIR"], flag)
    return path.exists() and path.read_text().strip().lower() == "true"


def charge(query: Query) -> dict[str, Any]:
    # The first branch is the shop's planted bug: it expects whole cents, and checkout still sends "12.50".
    cents = int(query["amount"]) if enabled("minor_units") else int(Decimal(query["amount"]) * 100)
    receipt = {"receipt": secrets.token_hex(6)} if enabled("receipts") else {}
    return {"charged": cents, **receipt}


def routes() -> Routes:
    return {"POST /charges": charge}
