apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: box-office}
spec:
  ingressClassName: ${namespace}-traefik
  rules:
    - http:
        paths:
          - path: /api
            pathType: Prefix
            backend:
              service: {name: site, port: {name: http}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: site-caddyfile}
data:
  Caddyfile: |
    {
      admin off
      auto_https off
    }
    :${site_port} {
      handle /ready {
        respond 200
      }
      handle /api/report {
        rewrite * /programme.json
        reverse_proxy programme.${namespace}-content:80
      }
      handle /api/* {
        request_body {
          max_size 4mb
        }
        reverse_proxy tickets:9000 {
          transport fastcgi {
            env SCRIPT_FILENAME /app/index.php
            dial_timeout 3s
          }
        }
      }
    }
---
apiVersion: v1
kind: Service
metadata: {name: site}
spec:
  selector: {component: site}
  ports: [{name: http, port: 80, targetPort: caddy}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: site}
spec:
  replicas: 1
  selector:
    matchLabels: {component: site}
  template:
    metadata:
      labels: {component: site}
    spec:
      terminationGracePeriodSeconds: 2
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: caddy
          image: localhost/field/caddy:2
          args: [run, --config, /etc/site/Caddyfile, --adapter, caddyfile]
          ports: [{name: caddy, containerPort: ${site_port}}]
          readinessProbe:
            httpGet: {path: /ready, port: caddy}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 192Mi}
          volumeMounts:
            - {name: caddyfile, mountPath: /etc/site/Caddyfile, subPath: Caddyfile}
      volumes:
        - name: caddyfile
          configMap: {name: site-caddyfile}
