# Kubernetes's defaults: a crash back-off of up to 5 minutes, and a minute between syncs of a pod's volumes.
{}
