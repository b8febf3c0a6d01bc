{{- if .Values.write.namespaces }}
# An undo needs the database and the right to write, which Helm removes without waiting for Pawl's pods.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "pawl.name" . }}-stop
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "pawl.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {{- merge (include "pawl.uninstall" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      restartPolicy: Never
      {{- include "pawl.pod" . | nindent 6 }}
      containers:
        - name: stop
          args: [stop, --reason, helm uninstall]
          {{- include "pawl.container" . | nindent 10 }}
{{- end }}
