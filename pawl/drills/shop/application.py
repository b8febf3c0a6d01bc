"""The shop's names and ports: the usual ones, and those that a seed picks."""

from pathlib import Path
from random import Random

from pawl.drills.application import Application

NAMES = {
    "frontend": ("frontend", "storefront", "web", "portal"),
    "catalog": ("catalog", "products", "inventory", "listing"),
    "checkout": ("checkout", "orders", "till", "purchase"),
    "cart": ("cart", "basket", "trolley", "bag"),
    "payment": ("payment", "billing", "cashier", "paygate"),
    "store": ("store", "kv", "datastore", "sessions"),
}
USUAL = {
    **{role: role for role in (*NAMES, "loadgen")},
    **{f"{role}_port": "8080" for role in NAMES},
    "store_port": "6379",
    "cart_password": "cart-lab-only",
}


def _choose(random: Random) -> dict[str, str]:
    names = {role: random.choice(choices) for role, choices in NAMES.items()}
    ports = {f"{role}_port": str(random.randrange(3000, 9000)) for role in NAMES}
    return {**USUAL, **names, **ports, "cart_password": random.randbytes(8).hex()}


SHOP = Application(
    name="shop",
    manifests=(Path(__file__).parent / "manifests",),
    choose=_choose,
    install="apply",
    customers="loadgen",
    entry="${frontend}:http/proxy/buy?customer=probe&sku=mug",
    accepts=lambda answer: answer.get("charged") == 1250 and "order" in answer,
    slo="purchase-errors",
    slo_query='namespace:purchase_errors:ratio_rate10s{namespace="${namespace}"}',
)
