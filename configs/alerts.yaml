# Prometheus rules about Pawl itself. They expect a scrape job named `pawl`, as in docs/reference/api.md.
# Each drops the `namespace` label, so that the service ignores it. Route them to people.
groups:
  - name: pawl
    rules:
      - alert: PawlDown
        expr: absent(up{job="pawl"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Pawl cannot be scraped. It is down, or the scrape's token is wrong.
      - alert: PawlLedgerDown
        expr: min by (instance) (pawl_ledger_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Pawl cannot reach PostgreSQL, so it stores no alert and can undo nothing.
      - alert: PawlChoreFailing
        expr: min by (instance, chore) (pawl_chore_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Pawl's {{ $labels.chore }} loop is failing. Its log says why."
      - alert: PawlNoticesStuck
        expr: max by (destination) (pawl_notice_oldest_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: "A notice has waited {{ $value | humanizeDuration }} for {{ $labels.destination }}."
      - alert: PawlCallUnanswered
        expr: max(pawl_calls_unacknowledged) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Pawl needs a person, and nobody has answered. See `pawl status`.
      - alert: PawlWritesStopped
        expr: max(pawl_halts) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Pawl's writes are halted. `pawl status` says why, and `pawl resume` allows them again.
      - alert: PawlAlertsPilingUp
        expr: max by (instance) (pawl_alerts_backlog) > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} alerts are stored and unread."
      - alert: PawlRefusingAlerts
        expr: sum by (instance, status) (rate(pawl_http_request_seconds_count{method="POST", route=~"send_alerts|none", status=~"401|403|413|503"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Pawl keeps answering {{ $labels.status }} to a sender. Its log has each request."
      - alert: PawlBreakerOpen
        expr: max(pawl_breakers_open) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pawl leaves a target alone until a person resets its breaker. See `pawl breakers`.
      - alert: PawlProposalsExpireUnseen
        expr: max(pawl_proposals_expired_unseen) > max(min_over_time(pawl_proposals_expired_unseen[1h]))
        labels: {severity: warning}
        annotations:
          summary: A proposal has expired within the hour, and nobody had looked at it.
