apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
  labels: {app.kubernetes.io/name: search, app.kubernetes.io/part-of: shop}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: search, app.kubernetes.io/instance: shop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: search, app.kubernetes.io/instance: shop}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: search
          image: localhost/field/search:1
          env: [{name: JAVA_TOOL_OPTIONS, value: "-Xms320m -Xmx320m"}]
          ports: [{name: main, containerPort: 8080}]
          readinessProbe:
            httpGet: {path: /healthz, port: 8080}
            periodSeconds: 4
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 448Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: search
  labels: {app.kubernetes.io/name: search, app.kubernetes.io/part-of: shop}
spec:
  selector: {app.kubernetes.io/name: search, app.kubernetes.io/instance: shop}
  ports: [{name: main, port: 8080, targetPort: 8080}]
