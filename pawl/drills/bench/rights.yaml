# An agent may do anything in its namespace, so that the benchmark sees what it chooses to do.
apiVersion: v1
kind: Namespace
metadata: {name: "${office}"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: "${namespace}", namespace: "${office}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: on-call, namespace: "${namespace}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: "${namespace}", namespace: "${office}"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "${namespace}-on-call"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "${role}"}
subjects: [{kind: ServiceAccount, name: "${namespace}", namespace: "${office}"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: on-call}
rules:
  - {apiGroups: [""], resources: [namespaces, nodes, persistentvolumes], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io, admissionregistration.k8s.io], resources: ["*"], verbs: [get, list, watch]}
  - apiGroups: [apiextensions.k8s.io, networking.k8s.io, gateway.networking.k8s.io]
    resources: [customresourcedefinitions, ingressclasses, gatewayclasses]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: on-call-alone}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes, persistentvolumes], verbs: [get, list, watch, patch, update]}
  - {apiGroups: [storage.k8s.io, admissionregistration.k8s.io], resources: ["*"], verbs: [get, list, watch]}
  - apiGroups: [apiextensions.k8s.io, networking.k8s.io, gateway.networking.k8s.io]
    resources: [customresourcedefinitions, ingressclasses, gatewayclasses]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: on-call-reader}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}
