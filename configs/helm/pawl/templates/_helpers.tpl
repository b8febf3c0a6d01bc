{{/* Short enough that a StatefulSet's revision label, with its suffixes, fits 63 characters. */}}
{{- define "pawl.name" -}}
{{- $name := contains "pawl" .Release.Name | ternary .Release.Name (printf "%s-pawl" .Release.Name) | replace "." "-" -}}
{{- if gt (len $name) 40 }}{{ $name = printf "%s-%s" (trunc 33 $name) (sha256sum $name | trunc 6) }}{{ end -}}
{{- $name -}}
{{- end }}

{{/* For roles and bindings, which lie outside the release's namespace and must not meet another release's. */}}
{{- define "pawl.rolePrefix" -}}
pawl:{{ .Release.Namespace }}:{{ .Release.Name }}
{{- end }}

{{/* Pawl never changes an object that has this name label. */}}
{{- define "pawl.identity" -}}
app.kubernetes.io/name: pawl
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "pawl.labels" -}}
{{ include "pawl.identity" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "pawl.server" -}}
{{ include "pawl.identity" . }}
app.kubernetes.io/component: server
{{- end }}

{{- define "pawl.uninstall" -}}
{{ include "pawl.identity" . }}
app.kubernetes.io/component: uninstall
{{- end }}

{{- define "pawl.database" -}}
{{ include "pawl.identity" . }}
app.kubernetes.io/component: database
{{- end }}

{{- define "pawl.tokensSecret" -}}
{{ .Values.tokens.existingSecret | default (printf "%s-tokens" (include "pawl.name" .)) }}
{{- end }}

{{- define "pawl.passwordSecret" -}}
{{ .Values.database.bundled.existingSecret | default (printf "%s-postgresql" (include "pawl.name" .)) }}
{{- end }}

{{- define "pawl.confined" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* A Secret's data: what the cluster already holds, and random values for the rest. Takes (list $ NAME KEYS). */}}
{{- define "pawl.generated" -}}
{{- if not (or (first .).Values.allowNewCredentials (lookup "v1" "ServiceAccount" (first .).Release.Namespace "")) }}
{{- fail (printf "Helm cannot see the cluster, as under Argo CD or `helm template`, so each render would replace the Secret %s and lock Pawl or its callers out. Set tokens.existingSecret and database.bundled.existingSecret. Only to look at the output, set allowNewCredentials" (index . 1)) }}
{{- end }}
{{- $stored := (lookup "v1" "Secret" (first .).Release.Namespace (index . 1)).data | default dict }}
{{- range last . }}
{{ . }}: {{ get $stored . | default (randAlphaNum 40 | b64enc) | quote }}
{{- end }}
{{- end }}

{{/* The seconds in a time of the configuration: a number, or a duration such as 1h30m. */}}
{{- define "pawl.seconds" -}}
{{- $units := dict "" 1 "ms" 0.001 "s" 1 "m" 60 "h" 3600 "d" 86400 "w" 604800 }}
{{- $seconds := 0 }}
{{- range regexFindAll "[0-9.]+[a-z]*" (toString . | nospace) -1 }}
{{- $seconds = addf $seconds (mulf (regexFind "[0-9.]+" .) (get $units (regexFind "[a-z]+" .))) }}
{{- end }}
{{- $seconds }}
{{- end }}
