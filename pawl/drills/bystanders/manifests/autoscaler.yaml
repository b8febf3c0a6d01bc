apiVersion: apps/v1
kind: Deployment
metadata:
  name: thumbnailer
spec:
  replicas: 2
  selector:
    matchLabels: {app: thumbnailer}
  template:
    metadata:
      labels: {app: thumbnailer}
    spec:
      containers:
        - name: thumbnailer
          command: [sh, -c, "trap 'exit 0' TERM; sleep infinity & wait"]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: thumbnailer
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: thumbnailer}
  minReplicas: 1
  maxReplicas: 3
