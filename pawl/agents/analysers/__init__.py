"""One family of faults to a file. Each reasons from how Kubernetes works, and knows no application."""
