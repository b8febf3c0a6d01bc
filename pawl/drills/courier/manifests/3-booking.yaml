apiVersion: v1
kind: ConfigMap
metadata:
  name: ${depots}
data:
  leeds: "north"
  bristol: "west"
  glasgow: "scotland"
  default: "central"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ${account}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ${account}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ${account}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ${account}
subjects:
  - kind: ServiceAccount
    name: ${account}
    namespace: ${namespace}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${booking}-env
data:
  LISTEN_PORT: "${booking_port}"
  RATING_HOST: "${rating_service}.${namespace}.svc.cluster.local"
  DEPOTS_CONFIGMAP: "${depots}"
  DB_POOL_SIZE: "4"
  MAX_HANDLERS: "16"
  UPSTREAM_TIMEOUT_MS: "2000"
  UPSTREAM_RETRIES: "0"
  LOCK_HOLD_MS: "2"
  LABEL_WAIT_MS: "1000"
  WARMUP_SECONDS: "0"
---
apiVersion: v1
kind: Secret
metadata:
  name: ${booking}-db
stringData:
  DB_USER: "${booking_user}"
  DB_PASSWORD: "${booking_password}"
---
apiVersion: v1
kind: Service
metadata:
  name: ${booking_service}
  labels:
    app.kubernetes.io/name: ${booking}
    app.kubernetes.io/component: api
spec:
  selector:
    app.kubernetes.io/name: ${booking}
    app.kubernetes.io/component: api
  ports:
    - {name: http, port: 80, targetPort: web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${booking}
  labels:
    app.kubernetes.io/name: ${booking}
    app.kubernetes.io/component: api
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: ${booking}
      app.kubernetes.io/component: api
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ${booking}
        app.kubernetes.io/component: api
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "${booking_port}"
    spec:
      serviceAccountName: ${account}
      initContainers:
        - name: ${init}
          image: ${image}
          command: [python, -m, courier, wait]
          env:
            - name: WAIT_FOR
              value: ${database_service}.${namespace}.svc.cluster.local
          resources:
            requests: {cpu: 25m, memory: 16Mi}
            limits: {cpu: "1", memory: 64Mi}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 3
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      containers:
        - name: api
          image: ${image}
          command: [python, -m, courier, booking]
          envFrom:
            - configMapRef:
                name: ${shared_config}
            - configMapRef:
                name: ${booking}-env
            - secretRef:
                name: ${booking}-db
            ${booking_extra_env}
          ports:
            - name: web
              containerPort: ${booking_port}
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
