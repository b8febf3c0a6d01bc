"""Builds the ForkContext for the API and the console, which may not import Slack's interface themselves."""

from pawl.interfaces.slack.delivery_check import slack_delivery_check
from pawl.service.controller.context import ControllerContext
from pawl.service.forks.context import ForkContext


def fork_context(controller: ControllerContext) -> ForkContext:
    return ForkContext(
        controller.request_ledger,
        controller.config,
        controller.ctx(),
        slack_delivery_check(controller.request_ledger, controller.config),
    )
