"""A small real application to break and repair."""

from pawl.drills.shop.application import SHOP
from pawl.drills.shop.deployment import deploy, install, remove
from pawl.drills.shop.measures import error_ratio, pawl_config, probe

__all__ = ["SHOP", "deploy", "error_ratio", "install", "pawl_config", "probe", "remove"]
