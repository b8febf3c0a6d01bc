{{/* What every pod that runs Pawl has in its spec. */}}
{{- define "pawl.pod" -}}
serviceAccountName: {{ include "pawl.name" . }}
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
volumes:
  - {name: config, secret: {secretName: {{ include "pawl.name" . }}-config}}
  - {name: tokens, secret: {secretName: {{ include "pawl.tokensSecret" . | quote }}}}
  - {name: tmp, emptyDir: {sizeLimit: 2Gi}}
  {{- with .Values.volumes }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* The same for its container. */}}
{{- define "pawl.container" -}}
{{- $external := .Values.database.external }}
{{- $repository := required "image.repository is required: build configs/Dockerfile, push it, and name it here" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env:
  - {name: PAWL_CONFIG, value: /etc/pawl/config/pawl.yaml}
  {{- if $external.existingSecret }}
  - name: PAWL_DATABASE_URL
    valueFrom:
      secretKeyRef: {name: {{ quote $external.existingSecret }}, key: {{ quote $external.key }}}
  {{- else }}
  - {name: PAWL_DATABASE_URL, value: "postgresql://pawl@{{ include "pawl.name" . }}-postgresql/pawl"}
  - name: PGPASSWORD
    valueFrom:
      secretKeyRef: {name: {{ include "pawl.passwordSecret" . | quote }}, key: password}
  {{- end }}
  {{- with .Values.env }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with .Values.envFrom }}
envFrom: {{ toJson . }}
{{- end }}
securityContext: {{- include "pawl.confined" . | nindent 2 }}
resources: {{- toYaml .Values.resources | nindent 2 }}
volumeMounts:
  - {name: config, mountPath: /etc/pawl/config, readOnly: true}
  - {name: tokens, mountPath: /etc/pawl/tokens, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- with .Values.volumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}
