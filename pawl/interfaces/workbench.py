"""The workbench on which the API and the console steer."""

from pawl.interfaces.slack.inquiry import slack_inquiry
from pawl.service.duty.station import Station
from pawl.service.steering.workbench import ForkContext


def fork_context(station: Station) -> ForkContext:
    return ForkContext(station.front, station.config, station.site(), slack_inquiry(station.front, station.config))
