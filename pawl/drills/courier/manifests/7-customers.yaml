apiVersion: v1
kind: ConfigMap
metadata:
  name: ${customers}-env
data:
  LISTEN_PORT: "${customers_port}"
  TARGET_URL: "http://${gateway_service}.${namespace}.svc.cluster.local"
  ARRIVALS_PER_SECOND: "4"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${customers}
  labels:
    app.kubernetes.io/name: ${customers}
    app.kubernetes.io/component: synthetics
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ${customers}
      app.kubernetes.io/component: synthetics
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ${customers}
        app.kubernetes.io/component: synthetics
      annotations:
        pawl/scrape-interval: 60s
        pawl/traffic-port: "${customers_port}"
        prometheus.io/scrape: "true"
        prometheus.io/port: "${customers_port}"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 3
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      containers:
        - name: driver
          image: ${image}
          command: [python, -m, courier, customers]
          envFrom:
            - configMapRef:
                name: ${customers}-env
          ports:
            - name: admin
              containerPort: ${customers_port}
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
