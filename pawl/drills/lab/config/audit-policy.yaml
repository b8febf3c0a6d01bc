# Writes to what an operator changes, in full. Whatever no rule matches, such as a read, is not logged.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    userGroups: ["system:nodes"]
  - level: None
    namespaces: [kube-system, kube-node-lease]
    resources:
      - {group: coordination.k8s.io, resources: [leases]}
  - level: RequestResponse
    verbs: [create, update, patch, delete, deletecollection]
    resources:
      - {group: "", resources: [configmaps, nodes, persistentvolumes, pods/eviction, services]}
      - {group: "", resources: [limitranges, persistentvolumeclaims, resourcequotas, serviceaccounts]}
      - {group: networking.k8s.io, resources: [ingresses, networkpolicies]}
      - {group: policy, resources: [poddisruptionbudgets]}
      - {group: rbac.authorization.k8s.io, resources: [rolebindings, roles]}
      - {group: apps, resources: [daemonsets, deployments, deployments/scale, statefulsets, statefulsets/scale]}
      - {group: batch, resources: [cronjobs, jobs]}
      - {group: autoscaling, resources: [horizontalpodautoscalers]}
      - {group: coordination.k8s.io, resources: [leases]}
  # A policy cannot say "every custom group", so the tests' own and the Gateway API's are named.
  - level: RequestResponse
    verbs: [create, update, patch, delete, deletecollection]
    resources:
      - {group: example.test}
      - {group: gateway.networking.k8s.io, resources: [gateways, grpcroutes, httproutes]}
  # Every other write by the benchmark's agents, without its content. An exec may arrive as a `get`.
  - level: Metadata
    userGroups: ["system:serviceaccounts:on-call"]
    verbs: [create, update, patch, delete, deletecollection]
  - level: Metadata
    userGroups: ["system:serviceaccounts:on-call"]
    resources:
      - {group: "", resources: [pods/exec]}
