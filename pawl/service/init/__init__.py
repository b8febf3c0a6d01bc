"""`pawl init`: drafts a configuration from what the cluster has. It only reads the cluster."""
