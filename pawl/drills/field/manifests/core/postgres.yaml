# Unlike a hostPath volume, a local one has its pod's fsGroup applied to it.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: ${namespace}-data
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: "/mnt/${namespace}"}
  claimRef: {namespace: "${namespace}", name: data-postgres-0}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]
---
apiVersion: v1
kind: Secret
metadata:
  name: postgres-auth
  labels: {app.kubernetes.io/name: postgres-auth, app.kubernetes.io/part-of: shop}
stringData:
  postgresql-password: ${password}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
  labels: {app.kubernetes.io/name: postgres, app.kubernetes.io/part-of: shop}
spec:
  replicas: 1
  serviceName: postgres-hl
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: ""
        resources: {requests: {storage: 1Gi}}
  selector:
    matchLabels: {app.kubernetes.io/name: postgres, app.kubernetes.io/instance: shop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: postgres, app.kubernetes.io/instance: shop}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: postgres
          image: localhost/field/postgres:1
          args: [-c, max_connections=25]
          env:
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: postgres-auth, key: postgresql-password}
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql/data}]
          ports: [{name: main, containerPort: 5432}]
          readinessProbe:
            exec: {command: [pg_isready, -U, shop]}
            periodSeconds: 4
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: postgres
  labels: {app.kubernetes.io/name: postgres, app.kubernetes.io/part-of: shop}
spec:
  selector: {app.kubernetes.io/name: postgres, app.kubernetes.io/instance: shop}
  ports: [{name: main, port: 5432, targetPort: 5432}]
---
apiVersion: v1
kind: Service
metadata:
  name: postgres-hl
  labels: {app.kubernetes.io/name: postgres-hl, app.kubernetes.io/part-of: shop}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: postgres, app.kubernetes.io/instance: shop}
  ports: [{name: main, port: 5432, targetPort: 5432}]
