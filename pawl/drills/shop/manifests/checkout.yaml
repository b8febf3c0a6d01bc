apiVersion: v1
kind: Service
metadata:
  name: ${checkout}
  labels: {app: "${checkout}"}
spec:
  selector: {app: "${checkout}"}
  ports:
    - {name: http, port: 80, targetPort: ${checkout_port}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${checkout}
  labels: {app: "${checkout}"}
spec:
  replicas: 1
  selector:
    matchLabels: {app: "${checkout}"}
  template:
    metadata:
      labels: {app: "${checkout}"}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "${checkout_port}"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      containers:
        - name: ${checkout}
          image: localhost/shop:1.0.0
          command: [python, -m, shop, checkout]
          env:
            - {name: PORT, value: "${checkout_port}"}
            - {name: CART_URL, value: "http://${cart}:80"}
            - {name: PAYMENT_URL, value: "http://${payment}:80"}
          ports:
            - {name: http, containerPort: ${checkout_port}}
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
