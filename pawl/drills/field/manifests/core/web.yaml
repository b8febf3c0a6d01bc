apiVersion: v1
kind: ConfigMap
metadata:
  name: web-config
  labels: {app.kubernetes.io/name: web-config, app.kubernetes.io/part-of: shop}
data:
  default.conf: |
    server {
        listen 80;
        client_max_body_size 20m;
        location /healthz { access_log off; return 200; }
        location /api/ {
            proxy_pass http://api:8000;
            proxy_connect_timeout 3s;
            proxy_set_header Host $$host;
        }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {app.kubernetes.io/name: web, app.kubernetes.io/part-of: shop}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: web, app.kubernetes.io/instance: shop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: web, app.kubernetes.io/instance: shop}
    spec:
      terminationGracePeriodSeconds: 5
      volumes: [{name: config, configMap: {name: web-config}}]
      containers:
        - name: web
          image: localhost/field/nginx:1
          volumeMounts: [{name: config, mountPath: /etc/nginx/conf.d}]
          ports: [{name: main, containerPort: 80}]
          readinessProbe:
            httpGet: {path: /healthz, port: 80}
            periodSeconds: 4
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 192Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: web
  labels: {app.kubernetes.io/name: web, app.kubernetes.io/part-of: shop}
spec:
  selector: {app.kubernetes.io/name: web, app.kubernetes.io/instance: shop}
  ports: [{name: main, port: 80, targetPort: 80}]
