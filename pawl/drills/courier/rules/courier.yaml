groups:
  - name: courier
    rules:
      - record: courier:bookings:rate10s
        expr: sum by (namespace) (rate(courier_customer_bookings_total[10s]))
      - record: courier:bookings_missed:ratio10s
        expr: |
          sum by (namespace) (rate(courier_customer_bookings_total{outcome!="booked"}[10s]))
          / (courier:bookings:rate10s > 0)
      - alert: BookingBudgetBurn
        expr: courier:bookings_missed:ratio10s > 0.01
        for: 2s
        labels: {severity: page}
        annotations:
          description: "{{ $value | humanizePercentage }} of bookings in {{ $labels.namespace }} fail or are slow"
