"""Products and their prices."""

import json
import os
from pathlib import Path

from .server import Routes


def routes() -> Routes:
    prices = json.loads(Path(os.environ["PRODUCTS_FILE"]).read_text())
    return {"GET /product": lambda query: {"sku": query["sku"], "price": prices[query["sku"]]}}
