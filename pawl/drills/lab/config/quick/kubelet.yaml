# A fault and its repair show in seconds.
syncFrequency: 3s
featureGates:
  KubeletCrashLoopBackOffMax: true
crashLoopBackOff:
  maxContainerRestartPeriod: 10s
