apiVersion: v1
kind: Service
metadata:
  name: newsletter
spec:
  clusterIP: None
  selector: {app: newsletter}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: newsletter
spec:
  replicas: 1
  revisionHistoryLimit: 3
  selector:
    matchLabels: {app: newsletter}
  template:
    metadata:
      labels: {app: newsletter}
    spec:
      initContainers:
        - name: migrate
          command: [sleep, "$seconds"]
      containers:
        - name: newsletter
          command: [sh, -c, "trap 'exit 0' TERM; sleep infinity & wait"]
          env:
            - {name: RELEASE, value: first}
