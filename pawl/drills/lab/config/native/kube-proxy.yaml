apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection:
  kubeconfig: $kubeconfig
clusterCIDR: $pod_network
mode: iptables
iptables:
  minSyncPeriod: 100ms
oomScoreAdj: 0
# Zero leaves each of these alone. The table's size is the machine's.
conntrack:
  maxPerCore: 0
  tcpCloseWaitTimeout: 0s
  tcpEstablishedTimeout: 0s
