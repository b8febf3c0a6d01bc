apiVersion: v1
kind: ConfigMap
metadata:
  name: api-config
  labels: {app.kubernetes.io/name: api-config, app.kubernetes.io/part-of: shop}
data:
  DB_HOST: postgres
  DB_USER: shop
  DB_POOL_SIZE: "4"
  REDIS_URL: redis://redis:6379/0
  PRICING_URL: http://pricing:3000/price
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  labels: {app.kubernetes.io/name: api, app.kubernetes.io/part-of: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: api, app.kubernetes.io/instance: shop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: api, app.kubernetes.io/instance: shop}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: api
          image: localhost/field/api:1
          envFrom: [{configMapRef: {name: api-config}}]
          env:
            - name: DB_PASSWORD
              valueFrom:
                secretKeyRef: {name: postgres-auth, key: postgresql-password}
            - {name: GUNICORN_CMD_ARGS, value: "--bind 0.0.0.0:8000 --threads 4 --access-logfile -"}
          ports: [{name: main, containerPort: 8000}]
          readinessProbe:
            httpGet: {path: /healthz, port: 8000}
            periodSeconds: 4
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 192Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: api
  labels: {app.kubernetes.io/name: api, app.kubernetes.io/part-of: shop}
spec:
  selector: {app.kubernetes.io/name: api, app.kubernetes.io/instance: shop}
  ports: [{name: main, port: 8000, targetPort: 8000}]
