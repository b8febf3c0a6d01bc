apiVersion: v1
kind: ConfigMap
metadata:
  name: ${catalog}-products
data:
  products.json: |
    {"mug": "12.50", "kettle": "39.90", "teapot": "24.00"}
---
apiVersion: v1
kind: Service
metadata:
  name: ${catalog}
  labels: {app: "${catalog}"}
spec:
  selector: {app: "${catalog}"}
  ports:
    - {name: http, port: 80, targetPort: ${catalog_port}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${catalog}
  labels: {app: "${catalog}"}
spec:
  replicas: 1
  selector:
    matchLabels: {app: "${catalog}"}
  template:
    metadata:
      labels: {app: "${catalog}"}
      annotations:
        pawl/scrape-interval: 60s
        prometheus.io/scrape: "true"
        prometheus.io/port: "${catalog_port}"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      containers:
        - name: ${catalog}
          image: localhost/shop:1.0.0
          command: [python, -m, shop, catalog]
          env:
            - {name: PORT, value: "${catalog_port}"}
            - {name: PRODUCTS_FILE, value: "/etc/catalog/products.json"}
          ports:
            - {name: http, containerPort: ${catalog_port}}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 20
            timeoutSeconds: 5
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {cpu: "1", memory: 128Mi}
          volumeMounts:
            - {name: products, mountPath: /etc/catalog, readOnly: true}
      volumes:
        - name: products
          configMap: {name: "${catalog}-products"}
