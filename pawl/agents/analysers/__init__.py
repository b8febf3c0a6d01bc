"""The analysers, grouped by subject. Each reasons from how Kubernetes works, and knows no application."""
