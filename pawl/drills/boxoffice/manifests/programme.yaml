apiVersion: v1
kind: ConfigMap
metadata: {name: programme-server, namespace: "${namespace}-content"}
data:
  lighttpd.conf: |
    server.document-root = "/srv/programme"
    server.port = ${programme_port}
    server.upload-dirs = ("/tmp")
    server.max-connections = 64
    mimetype.assign = (".json" => "application/json")
---
apiVersion: v1
kind: ConfigMap
metadata: {name: programme-pages, namespace: "${namespace}-content"}
data:
  programme.json: |
    {
      "ok": true,
      "shows": [
        {"title": "The Tempest", "price": 2400},
        {"title": "Uncle Vanya", "price": 1800}
      ]
    }
---
apiVersion: v1
kind: Service
metadata: {name: programme, namespace: "${namespace}-content"}
spec:
  selector: {component: programme}
  ports: [{name: http, port: 80, targetPort: ${programme_port}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: programme, namespace: "${namespace}-content"}
spec:
  replicas: 1
  selector:
    matchLabels: {component: programme}
  template:
    metadata:
      labels: {component: programme}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: lighttpd
          image: localhost/field/lighttpd:1
          args: [-f, /etc/programme/lighttpd.conf]
          readinessProbe:
            tcpSocket: {port: ${programme_port}}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          volumeMounts:
            - {name: server, mountPath: /etc/programme}
            - {name: pages, mountPath: /srv/programme}
      volumes:
        - name: server
          configMap: {name: programme-server}
        - name: pages
          configMap:
            name: programme-pages
            items: [{key: programme.json, path: programme.json}]
