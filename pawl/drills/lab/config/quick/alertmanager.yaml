# Alerts are grouped and held for the API. The lab notifies nobody.
route:
  receiver: nobody
  group_by: [namespace, alertname]
  group_wait: 1s
  group_interval: 5s
receivers:
  - name: nobody
