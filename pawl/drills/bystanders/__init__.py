"""What else goes on in a cluster while Pawl works. No bystander is a fault, and none touches the application."""

from pawl.drills.bystanders.bystander import LABEL
from pawl.drills.bystanders.starvation import node_unstarved
from pawl.drills.bystanders.supervisor import NAMES, check_names, running

__all__ = ["LABEL", "NAMES", "check_names", "node_unstarved", "running"]
