apiVersion: apps/v1
kind: Deployment
metadata:
  name: loadgen
  labels: {app: loadgen}
spec:
  replicas: 1
  selector:
    matchLabels: {app: loadgen}
  template:
    metadata:
      labels: {app: loadgen}
      annotations:
        pawl/traffic-port: "8080"
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      containers:
        - name: loadgen
          image: localhost/shop:1.0.0
          command: [python, -m, shop, loadgen]
          env:
            - {name: FRONTEND_URL, value: "http://${frontend}:80"}
            - {name: REQUESTS_PER_SECOND, value: "5"}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 20
            timeoutSeconds: 5
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {cpu: "1", memory: 128Mi}
