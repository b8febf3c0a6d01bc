"""What customers talk to."""

import os
from typing import Any

from .client import call
from .server import Query, Routes


def buy(query: Query) -> dict[str, Any]:
    product = call("GET", f"{os.environ['CATALOG_URL']}/product", timeout=3, sku=query.get("sku", "mug"))
    customer = query.get("customer", "guest")
    return call("POST", f"{os.environ['CHECKOUT_URL']}/orders", timeout=4, customer=customer, **product)


def routes() -> Routes:
    return {"POST /buy": buy, "GET /test-purchase": buy}  # A check may only GET.
