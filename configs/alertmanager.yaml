# Sends every alert to Pawl, and to people as before. Merge it into your own file. See docs/integrations.md.
route:
  receiver: people
  group_by: [namespace]
  routes:
    - receiver: pawl
      group_wait: 5s
      group_interval: 30s
      repeat_interval: 15m   # An alert that Pawl could not confirm is read again when it is repeated.
      continue: true
    # Your own routes go here. An alert that matched above no longer falls back to the top receiver, so keep this last.
    - receiver: people

receivers:
  - name: people   # stands for your pager
  - name: pawl
    webhook_configs:
      - url: http://127.0.0.1:8080/api/v1/alerts
        send_resolved: false   # Pawl measures recovery for itself.
        max_alerts: 1000       # A body over 8 MB is refused, and Alertmanager does not retry that.
        http_config:
          authorization:
            type: Bearer
            credentials_file: /etc/alertmanager/pawl-token   # a token with the role `sender`
