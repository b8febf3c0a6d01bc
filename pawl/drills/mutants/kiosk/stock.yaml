apiVersion: v1
kind: Service
metadata: {name: prices, namespace: "${namespace}-stock"}
spec:
  selector: {app: prices}
  ports: [{port: 8000, targetPort: 8080}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: prices-config, namespace: "${namespace}-stock"}
data: {CURRENCY: EUR, WORKERS: "4"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prices, namespace: "${namespace}-stock"}
spec:
  selector: {matchLabels: {app: prices}}
  template:
    metadata: {labels: {app: prices}}
    spec:
      terminationGracePeriodSeconds: 1
      volumes: [{name: programs, configMap: {name: programs}}]
      containers:
        - name: server
          image: ${image}
          command: [python, /app/web.py]
          envFrom: [{configMapRef: {name: prices-config}}]
          readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
          volumeMounts: [{name: programs, mountPath: /app}]
