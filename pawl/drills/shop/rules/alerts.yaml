groups:
  - name: shop-alerts
    rules:
      - alert: PurchasesFailing
        expr: namespace:purchase_errors:ratio_rate10s > 0.01
        for: 2s
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of purchases fail in {{ $labels.namespace }}"
      - alert: PurchasesSlow
        expr: namespace:purchase_seconds:p90_10s > 1.5
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "One purchase in ten takes over {{ $value | humanizeDuration }} in {{ $labels.namespace }}"
