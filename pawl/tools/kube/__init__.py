"""Read-only access to the Kubernetes API, and the credentials for it."""
