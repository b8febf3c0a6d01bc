apiVersion: v1
kind: Secret
metadata:
  name: ${store}-users
stringData:
  users.acl: |
    user default off
    user admin on >admin-lab-only ~* &* +@all
    user cart on >${cart_password} ~cart:* +@connection +@read +@write -@dangerous
---
apiVersion: v1
kind: Service
metadata:
  name: ${store}
  labels: {app: "${store}"}
spec:
  selector: {app: "${store}"}
  ports:
    - {name: redis, port: 6379, targetPort: ${store_port}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ${store}
  labels: {app: "${store}"}
spec:
  replicas: 1
  serviceName: ${store}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: "${store}"}
  template:
    metadata:
      labels: {app: "${store}"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      containers:
        - name: ${store}
          image: localhost/shop:1.0.0
          command: [valkey-server, --port, "${store_port}", --aclfile, /etc/store/users.acl, --dir, /data, --appendonly, "yes",
                    --maxclients, "500"]
          ports:
            - {name: redis, containerPort: ${store_port}}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            tcpSocket: {port: redis}
            initialDelaySeconds: 20
            timeoutSeconds: 5
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {cpu: "1", memory: 128Mi}
          volumeMounts:
            - {name: users, mountPath: /etc/store, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: users
          secret: {secretName: "${store}-users"}
        - name: data
          emptyDir: {}
