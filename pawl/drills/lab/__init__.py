"""A real Kubernetes cluster on this machine, with Prometheus and Alertmanager."""

from pawl.drills.lab.client import Lab
from pawl.drills.lab.errors import LabError
from pawl.drills.lab.lifecycle import down, is_current, running, up
from pawl.drills.lab.profiles import PROFILES, scrape_every_minute
from pawl.drills.lab.waiting import wait_until

__all__ = ["PROFILES", "Lab", "LabError", "down", "is_current", "running", "scrape_every_minute", "up", "wait_until"]
