{{- $config := include "pawl.config" . | fromYaml }}
{{- $write := .Values.write -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "pawl.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "pawl.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}

{{- include "pawl.grant" (list $ "surroundings" "" (include "pawl.rules.surroundings" $)) }}

{{- range .Values.read.namespaces | default (list "") }}
{{- include "pawl.grant" (list $ "read" . (include "pawl.rules.read" $)) }}
{{- if $.Values.read.viewRole }}
{{- include "pawl.bind" (list $ "view" . "ClusterRole" "view") }}
{{- end }}
{{- end }}

{{- $endpoints := dict "prometheus" $config.prometheus "jaeger" $config.jaeger }}
{{- range $number, $ruler := ($config.prometheus | default dict).rulers }}
{{- $_ := set $endpoints (printf "ruler-%d" $number) $ruler }}
{{- end }}
{{- range $product, $endpoint := $endpoints }}
{{- with ($endpoint | default dict).service }}
{{- $parts := splitList "/" . }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "services/proxy") "resourceNames" (list (index $parts 1)) "verbs" (list "get") }}
{{- include "pawl.grant" (list $ $product (first $parts) (toYaml (list $rule))) }}
{{- end }}
{{- end }}

{{- /* The API server compares a resource name with [https:]NAME:PORT, exactly as the request spells it. */}}
{{- $asked := .Values.read.services }}
{{- range $config.checks }}
{{- if not .url }}
{{- $asked = append $asked (printf "%s/%s%v:%v" .namespace (eq (toString .scheme) "https" | ternary "https:" "") .service .port) }}
{{- end }}
{{- end }}
{{- $byNamespace := dict }}
{{- range uniq $asked }}
{{- $parts := splitList "/" . }}
{{- $_ := set $byNamespace (first $parts) (append (get $byNamespace (first $parts) | default list) (last $parts)) }}
{{- end }}
{{- range $namespace, $names := $byNamespace }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "services/proxy") "resourceNames" $names "verbs" (list "get") }}
{{- include "pawl.grant" (list $ "checks" $namespace (toYaml (list $rule))) }}
{{- end }}

{{- $withRunbooks := list }}
{{- range $config.runbooks }}{{ $withRunbooks = append $withRunbooks .namespace }}{{ end }}
{{- range $write.namespaces }}
{{- include "pawl.grant" (list $ "repair" . (include "pawl.rules.repair" $)) }}
{{- if and $write.runbooks (has . $withRunbooks) }}
{{- include "pawl.grant" (list $ "runbooks" . `- {apiGroups: [batch], resources: [jobs], verbs: [create, get]}`) }}
{{- end }}
{{- end }}

{{- if $write.namespaces }}
{{- $rules := include "pawl.rules.lease" "pawl-cluster-writer" }}
{{- if eq (toString $config.lock_scope) "namespace" }}
{{- $rules = `- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [pawl-cluster-writer], verbs: [get]}` }}
{{- end }}
{{- include "pawl.grant" (list $ "lease" $config.writes.lease_namespace $rules) }}
{{- end }}

{{- range $write.pauseApplications }}
{{- include "pawl.grant" (list $ "pause" . `- {apiGroups: [argoproj.io], resources: [applications], verbs: [get, patch]}
- {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [patch]}`) }}
{{- end }}

{{- if $write.uncordon }}
{{- include "pawl.grant" (list $ "uncordon" "" `- {apiGroups: [""], resources: [nodes], verbs: [patch]}`) }}
{{- end }}

{{- if $write.volumeRelease }}
{{- include "pawl.grant" (list $ "volume-release" "" `- {apiGroups: [""], resources: [persistentvolumes], verbs: [patch]}`) }}
{{- end }}
