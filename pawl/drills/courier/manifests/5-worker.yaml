apiVersion: v1
kind: ConfigMap
metadata:
  name: ${worker}-env
data:
  LISTEN_PORT: "${worker_port}"
  DB_POOL_SIZE: "1"
  RENDER_MS: "5"
---
apiVersion: v1
kind: Secret
metadata:
  name: ${worker}-db
stringData:
  DB_USER: "${worker_user}"
  DB_PASSWORD: "${worker_password}"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${worker}
  labels:
    app.kubernetes.io/name: ${worker}
    app.kubernetes.io/component: worker
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ${worker}
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ${worker}
        app.kubernetes.io/component: worker
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "${worker_port}"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 3
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      containers:
        - name: consumer
          image: ${image}
          command: [python, -m, courier, labels]
          envFrom:
            - configMapRef:
                name: ${shared_config}
            - configMapRef:
                name: ${worker}-env
            - secretRef:
                name: ${worker}-db
          ports:
            - name: admin
              containerPort: ${worker_port}
          readinessProbe:
            httpGet: {path: /-/ready, port: admin}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /-/alive, port: admin}
            initialDelaySeconds: 20
            timeoutSeconds: 5
          resources:
            requests: {cpu: 25m, memory: 16Mi}
            limits: {cpu: "1", memory: 64Mi}
