apiVersion: v1
kind: ConfigMap
metadata:
  name: ${journal}-client
data:
  JOURNAL_URL: "http://${journal_service}.${namespace}.svc.cluster.local"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${journal}-conf
data:
  members.ini: |
    [DEFAULT]
    data_dir = /var/lib/journal
    recovery = strict

    [${leader}]
    url = http://${leader}.${journal}-peers.${namespace}.svc.cluster.local:${journal_port}
    cache_mb = 2

    [${follower}]
    url = http://${follower}.${journal}-peers.${namespace}.svc.cluster.local:${journal_port}
    cache_mb = 2

    [${other_follower}]
    url = http://${other_follower}.${journal}-peers.${namespace}.svc.cluster.local:${journal_port}
    cache_mb = 2
---
apiVersion: v1
kind: Service
metadata:
  name: ${journal_service}
  labels:
    app.kubernetes.io/name: ${journal}
    app.kubernetes.io/component: journal
spec:
  selector:
    app.kubernetes.io/name: ${journal}
    app.kubernetes.io/component: journal
  ports:
    - {name: http, port: 80, targetPort: web}
---
apiVersion: v1
kind: Service
metadata:
  name: ${journal}-peers
  labels:
    app.kubernetes.io/name: ${journal}
    app.kubernetes.io/component: journal
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: ${journal}
    app.kubernetes.io/component: journal
  ports:
    - name: peer
      port: ${journal_port}
      targetPort: web
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ${journal}
  labels:
    app.kubernetes.io/name: ${journal}
    app.kubernetes.io/component: journal
spec:
  replicas: 3
  serviceName: ${journal}-peers
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: ${journal}
      app.kubernetes.io/component: journal
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ${journal}
        app.kubernetes.io/component: journal
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "${journal_port}"
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsUser: 0}  # A hostPath volume belongs to root.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 3
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      containers:
        - name: member
          image: ${image}
          command: [python, -m, courier, journal]
          env:
            - {name: LISTEN_PORT, value: "${journal_port}"}
            - {name: CONFIG_FILE, value: /etc/journal/members.ini}
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - name: web
              containerPort: ${journal_port}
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
            - {name: data, mountPath: /var/lib/journal}
            - {name: conf, mountPath: /etc/journal, readOnly: true}
      volumes:
        - name: conf
          configMap:
            name: ${journal}-conf
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: ${namespace}-local
        resources:
          requests: {storage: 1Gi}
