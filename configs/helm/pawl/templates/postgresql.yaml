{{- if not .Values.database.external.existingSecret }}
{{- $name := printf "%s-postgresql" (include "pawl.name" .) }}
{{- $bundled := .Values.database.bundled }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "pawl.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  # Otherwise a pod that never became ready would hold up the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "pawl.database" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "pawl.database" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext: {{- toYaml $bundled.podSecurityContext | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- range $key, $value := pick $bundled "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: postgresql
          image: {{ quote $bundled.image }}
          command:
            - sh
            - -ec
            - |
              # Made aside and then renamed, so that an interrupted first start is never taken for a database.
              if [ ! -d "$PGDATA" ]; then
                rm -rf "$PGDATA.new"
                initdb --pgdata "$PGDATA.new" --username pawl --pwfile /etc/pawl/password --encoding UTF8 --locale C \
                  --auth-local trust --auth-host scram-sha-256 --data-checksums --no-instructions
                echo "host pawl pawl all scram-sha-256" >> "$PGDATA.new/pg_hba.conf"
                echo "CREATE DATABASE pawl" | postgres --single -D "$PGDATA.new" -c exit_on_error=on postgres
                mv "$PGDATA.new" "$PGDATA"
              fi
              # Kubernetes may have opened it to the group while mounting, which PostgreSQL refuses.
              chmod 0700 "$PGDATA"
              exec postgres -c listen_addresses='*' -c unix_socket_directories="$PGHOST" \
                -c max_connections={{ int $bundled.maxConnections }}
          env:
            - {name: PGDATA, value: /var/lib/postgresql/data/ledger}
            # For the probes, and for `kubectl exec` with psql or pg_dump.
            - {name: PGHOST, value: /tmp}
            - {name: PGUSER, value: pawl}
          ports:
            - {name: postgresql, containerPort: 5432}
          startupProbe:
            exec: {command: [pg_isready]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            exec: {command: [pg_isready]}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            exec: {command: [pg_isready]}
            periodSeconds: 10
            timeoutSeconds: 10
          securityContext: {{- include "pawl.confined" . | nindent 12 }}
          resources: {{- toYaml $bundled.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: password, mountPath: /etc/pawl, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: password, secret: {secretName: {{ include "pawl.passwordSecret" . | quote }}}}
        - {name: tmp, emptyDir: {}}
        {{- if not $bundled.persistence.enabled }}
        - {name: data, emptyDir: {}}
        {{- end }}
  {{- if $bundled.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $bundled.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $bundled.persistence.size }}}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "pawl.labels" . | nindent 4 }}
spec:
  selector: {{- include "pawl.database" . | nindent 4 }}
  ports:
    - {name: postgresql, port: 5432, targetPort: postgresql}
{{- if $bundled.networkPolicy }}
---
# The API's roles do not bind anyone who can reach the database.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "pawl.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "pawl.database" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 5432}]
      from:
        - podSelector:
            matchLabels: {{- include "pawl.server" . | nindent 14 }}
        - podSelector:
            matchLabels: {{- include "pawl.uninstall" . | nindent 14 }}
{{- end }}
{{- end }}
