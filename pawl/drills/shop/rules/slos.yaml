# Measured at the load generator, which still sees failures when the frontend cannot be reached.
groups:
  - name: shop-slos
    rules:
      - record: namespace:purchases:rate10s
        expr: sum by (namespace) (rate(http_client_requests_total{app="loadgen"}[10s]))
      - record: namespace:purchase_errors:ratio_rate10s
        expr: |
          sum by (namespace) (rate(http_client_requests_total{app="loadgen", code!="200"}[10s]))
          / (namespace:purchases:rate10s > 0)
      - record: namespace:purchase_seconds:p90_10s
        expr: |
          histogram_quantile(0.9,
            sum by (namespace, le) (rate(http_client_request_duration_seconds_bucket{app="loadgen"}[10s])))
