"""The lab's node as plain processes in private Linux namespaces."""
