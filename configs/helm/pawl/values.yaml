# See docs/install.md.

image:
  repository: ""   # Required: where you pushed the image that configs/Dockerfile builds.
  tag: ""          # Default: the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Pawl's configuration, as in configs/pawl.yaml. The chart sets `writes` and `secret_times` to match the rights below.
config: {}

read:
  namespaces: []   # Empty: all. A list confines both Pawl's attention and its rights.
  services: []     # Beside those of config.checks, Services to which Pawl or its model may send a GET: [shop/cart:80]
  # Custom resources, beside those of the Gateway API and Argo Rollouts. `pawl doctor` names the ones it may not read.
  viewRole: false  # Bind the cluster's `view` role, to which many operators add their kinds.
  apiGroups: []    # Every kind of these API groups: [cert-manager.io, postgresql.cnpg.io]
  extra: []        # Single kinds: {apiGroups: [keda.sh], resources: [scaledobjects]}
  # apiGroups covers subresources too, so do not name an aggregated API that serves consoles or proxies.

# Whoever may patch a workload or create a Job can mount that namespace's Secrets.
write:
  namespaces: []         # Empty: Pawl explains, and changes nothing.
  # There it may patch workloads, CronJobs, Rollouts, pods, autoscalers, Ingresses, routes, NetworkPolicies, disruption
  # budgets, claims and service accounts. It may also evict pods, and create, patch and delete Services and ConfigMaps.
  create: false          # Create workloads, Ingresses, claims and the like, and delete them in an undo.
  jobs: false            # Rerun and patch Jobs.
  rbac: false            # Write Roles and RoleBindings. They can grant only what Pawl holds itself.
  extra: []              # Further kinds to patch: {apiGroups: [postgresql.cnpg.io], resources: [clusters]}
  runbooks: false        # Create Jobs, in those of the namespaces that have a runbook in `config`.
  uncordon: false        # Patch Nodes. This right and the next cover every field, though Pawl changes only one.
  volumeRelease: false   # Patch PersistentVolumes.
  pauseApplications: []  # Namespaces whose Applications and HelmReleases Pawl may patch, for `git.pause: application`. That can deploy anything.

tokens:
  existingSecret: ""   # With the keys admin, sender and viewer. Default: generated once, and kept by upgrades.

# Where Helm cannot look them up in the cluster, render new tokens and a new password all the same. Never apply that twice.
allowNewCredentials: false

database:
  external:
    existingSecret: ""   # Holds a PostgreSQL URL. Naming it leaves the bundled server out.
    key: url
  bundled:
    image: postgres:17-bookworm
    existingSecret: ""   # With the key password. Default: generated once, and kept as long as the volume is.
    # The server takes its password at its first start only.
    maxConnections: 200
    persistence:
      enabled: true      # Without it, the journal and the audit trail go with the pod. Only for a trial.
      size: 10Gi
      storageClass: ""   # Default: the cluster's.
    networkPolicy: true  # Admits only Pawl's pods.
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {cpu: "1", memory: 1Gi}
    podSecurityContext:
      runAsNonRoot: true
      runAsUser: 999
      runAsGroup: 999
      fsGroup: 999
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile: {type: RuntimeDefault}
    nodeSelector: {}
    tolerations: []
    affinity: {}

replicas: 1   # More than one get a disruption budget.
verbose: false
# Time to undo an open change and measure again. Default: config.timing.deadline and 120 s, so 720.
terminationGracePeriodSeconds: null

resources:
  requests: {cpu: 100m, memory: 384Mi}
  limits: {cpu: "1", memory: 1Gi}

service:
  type: ClusterIP
  port: 8080
  annotations: {}

ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""   # Tokens cross this route, so leave it out only where TLS ends further out.
  annotations: {}

networkPolicy:
  # Empty: the chart does not limit where Pawl connects to. With rules, it allows only these, DNS and the bundled database.
  # They have to allow the API server and all that `config` names: [{ports: [{port: 443}, {port: 6443}, {port: 9090}]}]
  egress: []

serviceMonitor:
  enabled: false   # Needs the Prometheus Operator.
  interval: 30s
  labels: {}       # What your Prometheus selects by, such as {release: kube-prometheus-stack}.

# For the credentials that `config` names as {env: NAME} or {file: PATH}, and for certificates.
env: []
envFrom: []
volumes: []
volumeMounts: []

serviceAccount:
  annotations: {}
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
