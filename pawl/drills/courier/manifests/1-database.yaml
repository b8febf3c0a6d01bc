apiVersion: v1
kind: ConfigMap
metadata:
  name: ${shared_config}
data:
  DB_HOST: "${database_service}.${namespace}.svc.cluster.local"
  DB_TLS: "false"
  LABEL_QUEUE: "${queue}"
---
apiVersion: v1
kind: Secret
metadata:
  name: ${database}-auth
stringData:
  password: "${admin_password}"
  users.acl: |
    user default on >${admin_password} ~* &* +@all
    user ${booking_user} on >${booking_password} ~booking:* ~lock:* ~queue:* ~label:* +@connection +@read +@write -@dangerous
    user ${rating_user} on >${rating_password} ~tariff:* +@connection +@read -@dangerous
    user ${worker_user} on >${worker_password} ~queue:* ~label:* +@connection +@read +@write -@dangerous
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${database}-conf
data:
  valkey.conf: |
    port ${database_port}
    tls-port 0
    tls-cert-file /data/tls.crt
    tls-key-file /data/tls.key
    tls-auth-clients no
    unixsocket /tmp/valkey.sock
    dir /data
    aclfile /data/users.acl
    appendonly yes
    save ""
    maxclients 64
    hz 10
  start.sh: |
    set -e
    [ -f /data/users.acl ] || cp /etc/valkey-auth/users.acl /data/users.acl
    [ -f /data/tls.crt ] || openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
      -quiet -days 365 -subj /CN=${database_service} -keyout /data/tls.key -out /data/tls.crt
    exec valkey-server /etc/valkey/valkey.conf "$$@"
---
apiVersion: v1
kind: Service
metadata:
  name: ${database_service}
  labels:
    app.kubernetes.io/name: ${database}
    app.kubernetes.io/component: database
spec:
  selector:
    app.kubernetes.io/name: ${database}
    app.kubernetes.io/component: database
  ports:
    - {name: resp, port: 6379, targetPort: resp}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ${database}
  labels:
    app.kubernetes.io/name: ${database}
    app.kubernetes.io/component: database
spec:
  replicas: 1
  serviceName: ${database_service}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: ${database}
      app.kubernetes.io/component: database
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ${database}
        app.kubernetes.io/component: database
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsUser: 0}  # A hostPath volume belongs to root.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 3
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      containers:
        - name: valkey
          image: ${image}
          command: [bash, /etc/valkey/start.sh]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef:
                  name: ${database}-auth
                  key: password
          ports:
            - name: resp
              containerPort: ${database_port}
          readinessProbe:
            tcpSocket: {port: resp}
            periodSeconds: 1
            timeoutSeconds: 3
          resources:
            requests: {cpu: 25m, memory: 16Mi}
            limits: {cpu: "1", memory: 96Mi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: conf, mountPath: /etc/valkey, readOnly: true}
            - {name: auth, mountPath: /etc/valkey-auth, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: ${claim}
        - name: conf
          configMap:
            name: ${database}-conf
        - name: auth
          secret:
            secretName: ${database}-auth
