apiVersion: v1
kind: ConfigMap
metadata:
  name: ${gateway}-env
data:
  LISTEN_PORT: "${gateway_port}"
  ROUTES_FILE: "/etc/gateway/routes.json"
  MAX_HANDLERS: "128"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${gateway}-routes
data:
  routes.json: |
    {
      "routes": [
        {
          "method": "POST",
          "path": "/parcels",
          "upstream": "http://${booking_service}.${namespace}.svc.cluster.local",
          "rewrite": "/v1/bookings",
          "timeout_ms": 3500,
          "retries": 0
        }
      ]
    }
---
apiVersion: v1
kind: Service
metadata:
  name: ${gateway_service}
  labels:
    app.kubernetes.io/name: ${gateway}
    app.kubernetes.io/component: edge
spec:
  selector:
    app.kubernetes.io/name: ${gateway}
    app.kubernetes.io/component: edge
  ports:
    - {name: http, port: 80, targetPort: web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${gateway}
  labels:
    app.kubernetes.io/name: ${gateway}
    app.kubernetes.io/component: edge
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ${gateway}
      app.kubernetes.io/component: edge
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ${gateway}
        app.kubernetes.io/component: edge
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "${sidecar_port}"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 3
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      containers:
        - name: proxy
          image: ${image}
          command: [python, -m, courier, gateway]
          envFrom:
            - configMapRef:
                name: ${gateway}-env
          ports:
            - name: web
              containerPort: ${gateway_port}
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
          volumeMounts:
            - {name: routes, mountPath: /etc/gateway, readOnly: true}
        - name: ${sidecar}
          image: ${image}
          command: [python, -m, courier, exporter]
          env:
            - {name: LISTEN_PORT, value: "${sidecar_port}"}
            - {name: SCRAPE_URL, value: "http://127.0.0.1:${gateway_port}"}
          ports:
            - name: metrics
              containerPort: ${sidecar_port}
          resources:
            requests: {cpu: 25m, memory: 16Mi}
            limits: {cpu: "1", memory: 64Mi}
      volumes:
        - name: routes
          configMap:
            name: ${gateway}-routes
