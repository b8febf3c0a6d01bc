# kube-prometheus's grouping and timing. The lab notifies nobody.
route:
  receiver: nobody
  group_by: [namespace]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
inhibit_rules:
  - source_matchers: [severity = critical]
    target_matchers: [severity =~ warning|info]
    equal: [namespace, alertname]
receivers:
  - name: nobody
