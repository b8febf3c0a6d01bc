apiVersion: v1
kind: Service
metadata:
  name: ${frontend}
  labels: {app: "${frontend}"}
spec:
  selector: {app: "${frontend}"}
  ports:
    - {name: http, port: 80, targetPort: ${frontend_port}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${frontend}
  labels: {app: "${frontend}"}
spec:
  replicas: 1
  selector:
    matchLabels: {app: "${frontend}"}
  template:
    metadata:
      labels: {app: "${frontend}"}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "${frontend_port}"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      containers:
        - name: ${frontend}
          image: localhost/shop:1.0.0
          command: [python, -m, shop, frontend]
          env:
            - {name: PORT, value: "${frontend_port}"}
            - {name: CATALOG_URL, value: "http://${catalog}:80"}
            - {name: CHECKOUT_URL, value: "http://${checkout}:80"}
          ports:
            - {name: http, containerPort: ${frontend_port}}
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
