apiVersion: v1
kind: ConfigMap
metadata:
  name: ${rating}-env
data:
  LISTEN_PORT: "${rating_port}"
  DB_POOL_SIZE: "2"
  MAX_HANDLERS: "2"
  CARRIER_LOOKUP_MS: "100"
  SIGNING_ROUNDS: "200"
  ROUTE_CACHE_ENTRIES: "0"
  WARMUP_SECONDS: "0"
---
apiVersion: v1
kind: Secret
metadata:
  name: ${rating}-db
stringData:
  DB_USER: "${rating_user}"
  DB_PASSWORD: "${rating_password}"
---
apiVersion: v1
kind: Service
metadata:
  name: ${rating_service}
  labels:
    app.kubernetes.io/name: ${rating}
    app.kubernetes.io/component: backend
spec:
  selector:
    app.kubernetes.io/name: ${rating}
    app.kubernetes.io/component: backend
  ports:
    - {name: http, port: 80, targetPort: web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${rating}
  labels:
    app.kubernetes.io/name: ${rating}
    app.kubernetes.io/component: backend
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ${rating}
      app.kubernetes.io/component: backend
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ${rating}
        app.kubernetes.io/component: backend
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "${rating_port}"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 3
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      containers:
        - name: server
          image: ${image}
          command: [python, -m, courier, rating]
          envFrom:
            - configMapRef:
                name: ${shared_config}
            - configMapRef:
                name: ${rating}-env
            - secretRef:
                name: ${rating}-db
          ports:
            - name: web
              containerPort: ${rating_port}
          readinessProbe:
            httpGet: {path: /-/ready, port: web}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /-/alive, port: web}
            initialDelaySeconds: 20
            timeoutSeconds: 5
          resources:
            requests: {cpu: 25m, memory: 16Mi}
            limits: {cpu: "1", memory: 64Mi}
