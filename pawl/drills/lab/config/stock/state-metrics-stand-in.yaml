# A stand-in for kube-state-metrics. Like Prometheus, it is on the node's network and outlasts a drain.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-state-metrics-stand-in
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-state-metrics-stand-in
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-state-metrics-stand-in
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kube-state-metrics-stand-in}
subjects:
  - {kind: ServiceAccount, name: kube-state-metrics-stand-in, namespace: monitoring}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-state-metrics-stand-in
spec:
  selector:
    matchLabels: {app: kube-state-metrics-stand-in}
  template:
    metadata:
      labels: {app: kube-state-metrics-stand-in}
    spec:
      serviceAccountName: kube-state-metrics-stand-in
      hostNetwork: true
      tolerations:
        - operator: Exists
      containers:
        - name: exporter
          image: $python_image
          command: [python, /etc/stand-in/state_metrics_stand_in.py]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          volumeMounts:
            - {name: program, mountPath: /etc/stand-in}
      volumes:
        - {name: program, configMap: {name: kube-state-metrics-stand-in}}
