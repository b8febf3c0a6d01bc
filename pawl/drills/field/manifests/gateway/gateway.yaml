apiVersion: v1
kind: ConfigMap
metadata:
  name: gateway-config
  labels: {app.kubernetes.io/name: gateway-config, app.kubernetes.io/part-of: shop}
data:
  haproxy.cfg: |
    global
        log stdout format raw local0
        maxconn 200
    defaults
        log global
        mode http
        option httplog
        timeout connect 2s
        timeout client 1h
        timeout server 3s
    listen main
        bind :8080
        server backend web:80
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
  labels: {app.kubernetes.io/name: gateway, app.kubernetes.io/part-of: shop}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: gateway, app.kubernetes.io/instance: shop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gateway, app.kubernetes.io/instance: shop}
    spec:
      terminationGracePeriodSeconds: 5
      volumes: [{name: config, configMap: {name: gateway-config}}]
      containers:
        - name: gateway
          image: localhost/field/haproxy:1
          volumeMounts: [{name: config, mountPath: /usr/local/etc/haproxy}]
          ports: [{name: main, containerPort: 8080}]
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 4
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 192Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
  labels: {app.kubernetes.io/name: gateway, app.kubernetes.io/part-of: shop}
spec:
  selector: {app.kubernetes.io/name: gateway, app.kubernetes.io/instance: shop}
  ports: [{name: main, port: 80, targetPort: 8080}]
