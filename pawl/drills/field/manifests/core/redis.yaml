apiVersion: v1
kind: ConfigMap
metadata:
  name: redis-config
  labels: {app.kubernetes.io/name: redis-config, app.kubernetes.io/part-of: shop}
data:
  redis.conf: |
    bind 0.0.0.0
    protected-mode no
    save ""
    maxmemory 64mb
    maxmemory-policy allkeys-lru
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis
  labels: {app.kubernetes.io/name: redis, app.kubernetes.io/part-of: shop}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: redis, app.kubernetes.io/instance: shop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: redis, app.kubernetes.io/instance: shop}
    spec:
      terminationGracePeriodSeconds: 5
      volumes: [{name: config, configMap: {name: redis-config}}]
      containers:
        - name: redis
          image: localhost/field/redis:1
          args: [redis-server, /etc/redis/redis.conf]
          volumeMounts: [{name: config, mountPath: /etc/redis}]
          ports: [{name: main, containerPort: 6379}]
          readinessProbe:
            tcpSocket: {port: 6379}
            periodSeconds: 4
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 192Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
  labels: {app.kubernetes.io/name: redis, app.kubernetes.io/part-of: shop}
spec:
  selector: {app.kubernetes.io/name: redis, app.kubernetes.io/instance: shop}
  ports: [{name: main, port: 6379, targetPort: 6379}]
