apiVersion: apps/v1
kind: Deployment
metadata:
  name: pricing
  labels: {app.kubernetes.io/name: pricing, app.kubernetes.io/part-of: shop}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: pricing, app.kubernetes.io/instance: shop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pricing, app.kubernetes.io/instance: shop}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: pricing
          image: localhost/field/pricing:1
          env: [{name: CURRENCY, value: EUR}]
          ports: [{name: main, containerPort: 3000}]
          readinessProbe:
            httpGet: {path: /healthz, port: 3000}
            periodSeconds: 4
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 192Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: pricing
  labels: {app.kubernetes.io/name: pricing, app.kubernetes.io/part-of: shop}
spec:
  selector: {app.kubernetes.io/name: pricing, app.kubernetes.io/instance: shop}
  ports: [{name: main, port: 3000, targetPort: 3000}]
