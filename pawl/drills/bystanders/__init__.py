"""Bystanders: harmless activity in the cluster while Pawl works. None is a fault, and none changes the application."""

from pawl.drills.bystanders.activities import LABEL
from pawl.drills.bystanders.starvation import node_unstarved
from pawl.drills.bystanders.supervisor import NAMES, check_names, running

__all__ = ["LABEL", "NAMES", "check_names", "node_unstarved", "running"]
