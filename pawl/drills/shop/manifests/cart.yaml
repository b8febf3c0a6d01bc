apiVersion: v1
kind: Secret
metadata:
  name: cart-store-login
stringData:
  password: cart-lab-only
---
apiVersion: v1
kind: Service
metadata:
  name: cart
  labels: {app: cart}
spec:
  selector: {app: cart}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
  labels: {app: cart}
spec:
  replicas: 1
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      containers:
        - name: cart
          image: localhost/shop:1.0.0
          command: [python, -m, shop, cart]
          env:
            - {name: STORE_ADDR, value: "store:6379"}
            - {name: STORE_USER, value: "cart"}
            - name: STORE_PASSWORD
              valueFrom:
                secretKeyRef: {name: cart-store-login, key: password}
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
