# What both providers change, so that a fault and its repair show in seconds.
syncFrequency: 3s
maxPods: 200
featureGates:
  KubeletCrashLoopBackOffMax: true
crashLoopBackOff:
  maxContainerRestartPeriod: 10s
