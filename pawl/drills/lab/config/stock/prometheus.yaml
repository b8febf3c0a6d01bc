global:
  scrape_interval: 30s
  evaluation_interval: 30s
rule_files: [/etc/rules/*.yaml]
alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
scrape_configs:
  - job_name: kube-state-metrics  # The name that kube-prometheus's rules select. A stand-in answers.
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9180"]
  - job_name: pods
    kubernetes_sd_configs:
      - role: pod
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_annotation_pawl_scrape_interval], regex: 60s, action: drop}
      - &annotated
        source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_scrape, __meta_kubernetes_pod_phase]
        regex: true;Running
        action: keep
      - &port
        source_labels: [__meta_kubernetes_pod_ip, __meta_kubernetes_pod_annotation_prometheus_io_port]
        regex: (.+);(\d+)
        replacement: $1:$2
        target_label: __address__
      - &path
        source_labels: [__meta_kubernetes_pod_annotation_prometheus_io_path]
        regex: (.+)
        target_label: __metrics_path__
      - &namespace {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - &pod {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
      - &app {source_labels: [__meta_kubernetes_pod_label_app], target_label: app}
  - job_name: pods-60s
    scrape_interval: 60s
    kubernetes_sd_configs:
      - role: pod
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_annotation_pawl_scrape_interval], regex: 60s, action: keep}
      - *annotated
      - *port
      - *path
      - *namespace
      - *pod
      - *app
