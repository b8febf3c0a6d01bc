"""The lab's node as plain processes in private Linux namespaces.

The node has no link to the machine's network but three relayed loopback ports. Its root file system is read-only, and
/run, /tmp, /mnt, /var/lib and /var/log are private and in memory, so hostPath volumes belong there. That keeps an
ordinary cluster from altering the machine. It is no security boundary: the node runs as root, as can a privileged pod.
"""
