"""Turns a purchase into a paid order."""

import logging
import os
from typing import Any

from .client import call
from .server import Query, Routes

LOG_EVERY = 50


def place_order(query: Query) -> dict[str, Any]:
    cart = call("POST", f"{os.environ['CART_URL']}/items", timeout=3, customer=query["customer"], sku=query["sku"])
    receipt = call("POST", f"{os.environ['PAYMENT_URL']}/charges", timeout=3, amount=query["price"])
    if cart["id"] % LOG_EVERY == 0:
        logging.info("order %d placed for %s", cart["id"], query["customer"])
    return {"order": cart["id"], **receipt}


def routes() -> Routes:
    return {"POST /orders": place_order}
