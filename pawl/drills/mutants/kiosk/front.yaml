apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: quotes}
spec:
  ingressClassName: ${namespace}-traefik
  rules:
    - http:
        paths: [{path: /price, pathType: Prefix, backend: {service: {name: quotes, port: {number: 80}}}}]
---
apiVersion: v1
kind: Service
metadata: {name: quotes}
spec:
  selector: {app: quotes}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: quotes}
spec:
  selector: {matchLabels: {app: quotes}}
  template:
    metadata:
      labels: {app: quotes}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      terminationGracePeriodSeconds: 1
      volumes: [{name: programs, configMap: {name: programs}}]
      containers:
        - name: server
          image: ${image}
          command: [python, /app/web.py]
          env: [{name: PRICES_URL, value: "http://prices.${namespace}-stock:8000/price"}]
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 1, timeoutSeconds: 5}
          volumeMounts: [{name: programs, mountPath: /app}]
