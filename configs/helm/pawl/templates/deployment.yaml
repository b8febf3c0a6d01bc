{{- $name := include "pawl.name" . }}
{{- $config := include "pawl.config" . | fromYaml }}
{{- $external := .Values.database.external -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "pawl.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "pawl.server" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "pawl.server" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # Pawl reads its configuration once, at the start.
        checksum/config: {{ include "pawl.config" . | sha256sum | quote }}
        kubectl.kubernetes.io/default-container: pawl
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds | default (addf (include "pawl.seconds" (($config.timing).deadline | default 600)) 120) | int64 }}
      {{- include "pawl.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "pawl.server" . | nindent 14 }}
      {{- if not $external.existingSecret }}
      initContainers:
        # Pawl exits if it starts before its database, and Kubernetes would then back off.
        - name: await-database
          image: {{ quote .Values.database.bundled.image }}
          command: [sh, -c, "until pg_isready --host {{ $name }}-postgresql --username pawl; do sleep 1; done"]
          securityContext: {{- include "pawl.confined" . | nindent 12 }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
      {{- end }}
      containers:
        - name: pawl
          args: [serve{{ if .Values.verbose }}, --verbose{{ end }}]
          ports:
            - {name: http, containerPort: {{ $config.service.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          # It does not ask PostgreSQL: a restart would cut short the wait in which an open change outlasts an outage.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- include "pawl.container" . | nindent 10 }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "pawl.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "pawl.server" . | nindent 6 }}
{{- end }}
