# What both providers change, mostly so that a fault and its repair show in seconds.
syncFrequency: 3s
maxPods: 200
failCgroupV1: false
featureGates:
  KubeletCrashLoopBackOffMax: true
crashLoopBackOff:
  maxContainerRestartPeriod: 10s
