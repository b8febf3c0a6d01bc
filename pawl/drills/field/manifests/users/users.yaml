apiVersion: apps/v1
kind: Deployment
metadata:
  name: users
  labels: {app.kubernetes.io/name: users, app.kubernetes.io/part-of: shop}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: users, app.kubernetes.io/instance: shop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: users, app.kubernetes.io/instance: shop}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9100", pawl/traffic-port: "9100"}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: users
          image: localhost/field/users:1
          env:
            - {name: SITE, value: "${namespace}"}
            - {name: SHOP_URL, value: "http://${front}.${namespace}"}
          ports: [{name: main, containerPort: 9100}]
          readinessProbe:
            httpGet: {path: /healthz, port: 9100}
            periodSeconds: 4
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 192Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: users
  labels: {app.kubernetes.io/name: users, app.kubernetes.io/part-of: shop}
spec:
  selector: {app.kubernetes.io/name: users, app.kubernetes.io/instance: shop}
  ports: [{name: main, port: 9100, targetPort: 9100}]
