apiVersion: v1
kind: Service
metadata: {name: holds}
spec:
  selector: {component: holds}
  ports: [{name: memcache, port: 11211, targetPort: memcache}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: holds}
spec:
  replicas: 1
  serviceName: holds
  selector:
    matchLabels: {component: holds}
  template:
    metadata:
      labels: {component: holds}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: memcached
          image: localhost/field/memcached:1
          args: [--listen=0.0.0.0, "--port=${holds_port}", --memory-limit=32, --max-item-size=1m, --threads=1]
          ports: [{name: memcache, containerPort: ${holds_port}}]
          readinessProbe:
            tcpSocket: {port: memcache}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 96Mi}
