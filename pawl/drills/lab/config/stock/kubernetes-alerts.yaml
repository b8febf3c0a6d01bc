# Alerts with the names, conditions, `for`, severities and labels of kube-prometheus's.
groups:
  - name: general.rules
    rules:
      - alert: Watchdog
        expr: vector(1)
        labels: {severity: none}
        annotations: {summary: "Always fires, to show that alerting works"}
      - alert: TargetDown
        expr: 100 * (count by (job, namespace, service) (up == 0) / count by (job, namespace, service) (up)) > 10
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Prometheus cannot scrape over a tenth of {{ $labels.job }} in {{ $labels.namespace }}"}
  - name: kubernetes-apps
    rules:
      - alert: KubePodCrashLooping
        expr: |
          max_over_time(
            kube_pod_container_status_waiting_reason{job="kube-state-metrics", reason="CrashLoopBackOff"}[5m]) >= 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Container {{ $labels.container }} of pod {{ $labels.pod }} keeps crashing"}
      - alert: KubePodNotReady
        expr: |
          sum by (namespace, pod) (
            max by (namespace, pod) (kube_pod_status_phase{job="kube-state-metrics", phase=~"Pending|Unknown"})
            * on (namespace, pod) group_left (owner_kind)
            topk by (namespace, pod) (1, max by (namespace, pod, owner_kind) (kube_pod_owner{owner_kind!="Job"}))
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Pod {{ $labels.pod }} has not started"}
      - alert: KubeContainerWaiting
        expr: sum by (namespace, pod, container) (kube_pod_container_status_waiting_reason{job="kube-state-metrics"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "Container {{ $labels.container }} of pod {{ $labels.pod }} is waiting"}
      - alert: KubeDeploymentGenerationMismatch
        expr: |
          kube_deployment_status_observed_generation{job="kube-state-metrics"}
          != kube_deployment_metadata_generation{job="kube-state-metrics"}
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The controller has not seen the latest spec of Deployment {{ $labels.deployment }}"}
      - alert: KubeDeploymentReplicasMismatch
        expr: |
          (kube_deployment_spec_replicas{job="kube-state-metrics"}
            > kube_deployment_status_replicas_available{job="kube-state-metrics"})
          and (changes(kube_deployment_status_replicas_updated{job="kube-state-metrics"}[10m]) == 0)
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Deployment {{ $labels.deployment }} has too few available replicas"}
      - alert: KubeDeploymentRolloutStuck
        expr: kube_deployment_status_condition{job="kube-state-metrics", condition="Progressing", status="false"} != 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The rollout of Deployment {{ $labels.deployment }} makes no progress"}
      - alert: KubeStatefulSetGenerationMismatch
        expr: |
          kube_statefulset_status_observed_generation{job="kube-state-metrics"}
          != kube_statefulset_metadata_generation{job="kube-state-metrics"}
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The controller has not seen the latest spec of StatefulSet {{ $labels.statefulset }}"}
      - alert: KubeStatefulSetReplicasMismatch
        expr: |
          (kube_statefulset_status_replicas_ready{job="kube-state-metrics"}
            != kube_statefulset_status_replicas{job="kube-state-metrics"})
          and (changes(kube_statefulset_status_replicas_updated{job="kube-state-metrics"}[10m]) == 0)
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "StatefulSet {{ $labels.statefulset }} has too few ready replicas"}
      - alert: KubeDaemonSetNotScheduled
        expr: |
          kube_daemonset_status_desired_number_scheduled{job="kube-state-metrics"}
          - kube_daemonset_status_current_number_scheduled{job="kube-state-metrics"} > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "DaemonSet {{ $labels.daemonset }} lacks a pod on some nodes"}
      - alert: KubeJobFailed
        expr: kube_job_failed{job="kube-state-metrics"} > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Job {{ $labels.job_name }} failed. The alert ends when the Job is deleted"}
      - alert: KubeHpaMaxedOut
        expr: |
          kube_horizontalpodautoscaler_status_current_replicas{job="kube-state-metrics"}
          == kube_horizontalpodautoscaler_spec_max_replicas{job="kube-state-metrics"}
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Autoscaler {{ $labels.horizontalpodautoscaler }} is at its maximum"}
  - name: kubernetes-system-kubelet
    rules:
      - alert: KubeNodeNotReady
        expr: kube_node_status_condition{job="kube-state-metrics", condition="Ready", status="true"} == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Node {{ $labels.node }} is not ready"}
