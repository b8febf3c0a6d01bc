apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509:
    clientCAFile: $ca
authorization:
  mode: AlwaysAllow
cgroupDriver: cgroupfs
failSwapOn: false
clusterDNS: [$node_ip]
clusterDomain: cluster.local
resolvConf: ""
volumePluginDir: $volume_plugins
# Lowering it takes CAP_SYS_RESOURCE, which root in a sandbox may lack.
oomScoreAdj: 0
# No registry could give an image back, and the machine's disk is not the lab's to police.
imageGCHighThresholdPercent: 100
evictionHard:
  imagefs.available: 0%
  nodefs.available: 0%
