"""A small real application to break and repair.

    loadgen -> frontend -+-> catalog
                         +-> checkout -+-> cart -> store
                                       +-> payment

The load generator makes 5 purchases a second, and the SLO is that at most 1% fail. The services drain before they stop,
so a rolling update loses no request. `catalog` reads its ConfigMap at the start, and `payment` at each request.
"""

from pawl.drills.shop.application import SHOP
from pawl.drills.shop.deployment import deploy, install, remove
from pawl.drills.shop.measures import error_ratio, pawl_config, probe

__all__ = ["SHOP", "deploy", "error_ratio", "install", "pawl_config", "probe", "remove"]
