apiVersion: v1
kind: Secret
metadata:
  name: ${cart}-login
stringData:
  password: "${cart_password}"
---
apiVersion: v1
kind: Service
metadata:
  name: ${cart}
  labels: {app: "${cart}"}
spec:
  selector: {app: "${cart}"}
  ports:
    - {name: http, port: 80, targetPort: ${cart_port}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${cart}
  labels: {app: "${cart}"}
spec:
  replicas: 1
  selector:
    matchLabels: {app: "${cart}"}
  template:
    metadata:
      labels: {app: "${cart}"}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "${cart_port}"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      containers:
        - name: ${cart}
          image: localhost/shop:1.0.0
          command: [python, -m, shop, cart]
          env:
            - {name: PORT, value: "${cart_port}"}
            - {name: STORE_ADDR, value: "${store}:6379"}
            - {name: STORE_USER, value: "cart"}
            - name: STORE_PASSWORD
              valueFrom:
                secretKeyRef: {name: "${cart}-login", key: password}
          ports:
            - {name: http, containerPort: ${cart_port}}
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
