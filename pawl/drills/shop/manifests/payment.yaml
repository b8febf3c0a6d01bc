apiVersion: v1
kind: ConfigMap
metadata:
  name: ${payment}-flags
data:
  minor_units: "false"
  receipts: "true"
---
apiVersion: v1
kind: Service
metadata:
  name: ${payment}
  labels: {app: "${payment}"}
spec:
  selector: {app: "${payment}"}
  ports:
    - {name: http, port: 80, targetPort: ${payment_port}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${payment}
  labels: {app: "${payment}"}
spec:
  replicas: 1
  selector:
    matchLabels: {app: "${payment}"}
  template:
    metadata:
      labels: {app: "${payment}"}
      annotations:
        pawl/scrape-interval: 60s
        prometheus.io/scrape: "true"
        prometheus.io/port: "${payment_port}"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      containers:
        - name: ${payment}
          image: localhost/shop:1.0.0
          command: [python, -m, shop, payment]
          env:
            - {name: PORT, value: "${payment_port}"}
            - {name: FLAGS_DIR, value: "/etc/flags"}
          ports:
            - {name: http, containerPort: ${payment_port}}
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
          volumeMounts:
            - {name: flags, mountPath: /etc/flags, readOnly: true}
      volumes:
        - name: flags
          configMap: {name: "${payment}-flags"}
