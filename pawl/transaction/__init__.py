"""The only code that writes to a cluster, dry runs included."""
