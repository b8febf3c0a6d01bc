{{/*
A role, bound to Pawl's service account. Takes (list $ NAME NAMESPACE RULES), with the rules as YAML.
With no namespace, it holds in the whole cluster.
*/}}
{{- define "pawl.grant" }}
{{- $root := first . }}
{{- $name := printf "%s:%s" (include "pawl.rolePrefix" $root) (index . 1) }}
{{- $namespace := index . 2 }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ quote $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "pawl.labels" $root | nindent 4 }}
rules: {{- last . | trim | nindent 2 }}
{{- include "pawl.bind" (list $root (index . 1) $namespace $kind $name) }}
{{- end }}

{{/* Binds a role to Pawl's service account. Takes (list $ NAME NAMESPACE ROLE_KIND ROLE_NAME). */}}
{{- define "pawl.bind" }}
{{- $root := first . }}
{{- $name := printf "%s:%s" (include "pawl.rolePrefix" $root) (index . 1) }}
{{- $namespace := index . 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty $namespace | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: {{ quote $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "pawl.labels" $root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 3 }}, name: {{ quote (index . 4) }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "pawl.name" $root }}, namespace: {{ quote $root.Release.Namespace }}}
{{- end }}

{{- define "pawl.rules.read" }}
- apiGroups: [""]
  resources:
    - configmaps
    - limitranges
    - persistentvolumeclaims
    - pods
    - replicationcontrollers
    - resourcequotas
    - serviceaccounts
    - services
  verbs: [get, list, watch]
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch]}
- {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get, list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
- {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: [get, list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, roles], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [get, list]}
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [get, list]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
# To tell that another Pawl has a change open.
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [pawl-writer], verbs: [get]}
- {apiGroups: [argoproj.io], resources: [analysisruns, experiments, rollouts], verbs: [get, list, watch]}
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways, grpcroutes, httproutes, referencegrants, tcproutes, tlsroutes, udproutes]
  verbs: [get, list, watch]
{{- with .Values.read.apiGroups }}
- {apiGroups: {{ toJson . }}, resources: ["*"], verbs: [get, list, watch]}
{{- end }}
{{- range .Values.read.extra }}
- {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [get, list, watch]}
{{- end }}
{{- end }}

{{- define "pawl.rules.surroundings" }}
- {apiGroups: [""], resources: [namespaces, nodes], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [get, list]
- {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses], verbs: [get, list]}
- {apiGroups: [metrics.k8s.io], resources: [nodes], verbs: [get, list]}
- {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [get, list]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings, clusterroles], verbs: [get, list]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list]}
# To see whether Argo CD or Flux would revert a repair, and where in Git it belongs.
- {apiGroups: [argoproj.io], resources: [applications], verbs: [list, watch]}
- {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [get]}
- {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [get]}
- {apiGroups: [source.toolkit.fluxcd.io], resources: [gitrepositories, helmrepositories, ocirepositories], verbs: [get]}
{{- end }}

{{- define "pawl.rules.repair" }}
- {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [patch]}
- {apiGroups: [""], resources: [persistentvolumeclaims, serviceaccounts], verbs: [patch]}
- {apiGroups: [argoproj.io], resources: [rollouts], verbs: [patch]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [patch]}
- {apiGroups: [batch], resources: [cronjobs], verbs: [patch]}
- apiGroups: [gateway.networking.k8s.io]
  resources: [grpcroutes, httproutes, tcproutes, tlsroutes, udproutes]
  verbs: [patch]
- {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: [patch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [patch]}
# The delete undoes a create.
- {apiGroups: [""], resources: [configmaps, services], verbs: [create, delete, patch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
# A passing label, so that an eviction whose answer was lost cannot land later.
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- include "pawl.rules.lease" "pawl-writer" }}
{{- $write := .Values.write }}
{{- if $write.create }}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [create, delete]}
- {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [create, delete]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [create, delete]}
- {apiGroups: [batch], resources: [cronjobs], verbs: [create, delete]}
- {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: [create, delete]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create, delete]}
# A claim may hold data by then, so not even an undo deletes one.
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create]}
{{- end }}
{{- if $write.jobs }}
- {apiGroups: [batch], resources: [jobs], verbs: [create, patch]}
{{- end }}
{{- if $write.rbac }}
# Without `escalate` and `bind`, the API server lets Pawl grant only rights that it holds itself.
- {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, roles], verbs: [create, delete, patch]}
{{- end }}
{{- range $write.extra }}
- {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [get, list, watch, patch]}
{{- end }}
{{- end }}

{{/* Kubernetes cannot confine a create to one name. */}}
{{- define "pawl.rules.lease" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ . }}], verbs: [delete, get, patch]}
{{- end }}
