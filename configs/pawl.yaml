# Every setting, with its default. Pawl also runs with no file at all. See docs/configuration.md.

# No default. Without it, only Kubernetes state is judged.
prometheus:
  url: http://127.0.0.1:9090
  # service: monitoring/prometheus:9090   # instead of url: through the API server's proxy
  # token_file: /var/run/secrets/prometheus/token
  # ca_file: /etc/ssl/prometheus-ca.crt
  # headers: {X-Scope-OrgID: production}
  # labels: {cluster: prod}               # which series and alerts are this cluster's, where it holds several
  # token: {env: PROMETHEUS_TOKEN}        # instead of token_file. Either goes only with url
  # rulers: []                            # other servers that evaluate alerts, each with these keys but labels

# No default. Higher is worse, and a value above max is a symptom.
slos:
  - name: checkout-errors
    namespace: shop
    max: 0.01
    query: sum(rate(http_requests_total{namespace="shop",code=~"5.."}[30s])) / sum(rate(http_requests_total{namespace="shop"}[30s]))
    counts: purchases   # so that the impact reads "29% of purchases fail"
    # verify_query: the same measure over a window short enough to judge a change by

# No default. Requests that Pawl sends by itself. One that fails is a symptom.
checks:
  - name: storefront
    namespace: shop
    service: frontend      # through the API server's proxy
    port: 80               # a number or name of the Service's
    path: /
    scheme: http
    method: GET            # or HEAD
    status: []             # those that pass. []: any from 200 to 399
    contains: null         # text that the body must hold
    timeout: 3
  # - name: public-site
  #   namespace: shop
  #   url: https://shop.example.com/
  #   service: frontend    # optional: the Service that the URL stands for
  #   headers: {}
  #   ca_file: null

# No default. The same keys as prometheus, but for labels. Adds the calls that traces show.
# jaeger: {url: "http://127.0.0.1:16686"}

# No default. See docs/configuration.md.
# model:
#   name: gpt-4o
#   url: https://api.openai.com/v1
#   api_key_env: null      # the variable that holds the key
#   consult: when_needed   # or `first`: also where the analysers have a plan
#   timeout: 180           # seconds for one request
#   reply_tokens: 16000    # in one reply, reasoning included
#   max_steps: 20          # replies in one incident; 20 is also the most
#   max_tokens: 80000      # the size of its conversation
#   time_limit: 600        # seconds for one incident
#   headers: {}
#   extra_body: {}         # further fields of each request, such as temperature

runbooks: []               # see docs/configuration.md

lock_scope: cluster        # one writer for the cluster, or `namespace` for one in each
cluster_id: null           # null: the UID of kube-system, or the server's address if that may not be read
max_actions: 20            # writes in one transaction; 20 is also the most
max_attempts: 5            # undone attempts before Pawl gives up
secret_times: null         # read Secrets' names and times: always (true), never (false), or when a fault may lie there

# No default. The forge that holds the manifests: see docs/integrations.md.
# git:
#   forge: github          # or gitlab, gitea
#   url: https://github.com
#   token: {env: GIT_TOKEN}   # goes only to url and its API. A chart's registry gets the login in HELM_REGISTRY_CONFIG
#   api_url: null          # only where the API is not at the forge's usual place
#   ca_file: null
#   aliases: []            # other host names that Argo CD or Flux knows this forge by
#   author_name: Pawl
#   author_email: pawl@localhost
#   releases: []           # Helm releases that neither deploys, each like this:
#                          # {name: web, namespace: shop, project: shop/deploy, chart: charts/web, values: [prod.yaml]}
#   pause: object          # what may be paused for a live repair: never, object (Flux), or application (Argo CD too)

writes:
  enabled: true
  # namespaces: [shop]     # Exactly these. Without the key: all but the protected ones.
  protected_namespaces: ["kube-*", "openshift*", "*-system"]
  cluster_objects: false   # true: Nodes and PersistentVolumes. Or a list of any kinds: [Node, StorageClass]
  lease_namespace: default # where the cluster-wide Lease is kept

timing:                    # seconds
  hold: 20                 # how long a gain has to last
  deadline: 600            # the longest wait for a verdict
  lease: 15                # a writer silent for this long loses its lock
  # rollout: 180           # the longest that a rollout may take. By default, each workload's own times say
  config_propagation: 90   # the longest that a mounted ConfigMap may take to reach its pods
  controller_hold: 60      # the watch for a revert, where a controller last wrote the field
  proposal_expiry: 900
  forge_poll: 30           # between two looks at a pull request
  pull_request_patience: 3600  # a person is called each time that a pull request or a pause has lasted this long
  pull_request_expiry: 86400   # one that is not merged by then is stale
  sync: 1800               # the longest that a merge may take to reach the cluster
  api_patience: 60         # how long a failing write or undo is retried

weights: {alerts: 1, slos: 2, capacity: 1}   # of the symptom score, which ranks incidents and decides no verdict

breaker:                   # for each target. See docs/on-call.md.
  failures: 2              # incidents in a row whose changes failed or did not hold
  per_hour: 3              # incidents that may change it within an hour

autonomy:                  # of `pawl serve`. See docs/configuration.md.
  default: propose         # observe, propose or auto
  rules: []                # the first match wins: {namespace: "team-*", action: k8s.scale, level: auto}
  min_incidents: 20        # real ones, before auto is earned; at most 200
  min_success: 0.8         # the 95% Wilson lower bound on their success
  max_brier: 0.15          # the mean squared error of their diagnoses' confidence; always saying 0.5 scores 0.25
  max_pods_replaced: 5     # by one change under auto
  max_pods_down: 1         # serving pods that it may take down at once

service:                   # `pawl serve`. See docs/install.md. Times are in seconds.
  host: 127.0.0.1
  port: 8080
  tokens: []               # {name: ada, roles: [approver], secret: {env: ADA_TOKEN}}. See docs/integrations.md.
  namespaces: ["*"]        # names, or patterns with *
  cluster_label: null      # ignore alerts whose `cluster` label has another value
  workers: 8               # namespaces that are worked on at once
  max_backlog: 50000       # unread alerts, from which senders get 503
  remind_before: 300       # a proposal's expiry
  repeat_every: 300        # a call for a person, until it is acknowledged
  take_over_for: 3600      # a snooze that names no time
  retention:
    checkpoint_days: 30    # after that, a run can no longer be read node by node, or forked
    evidence_days: 90      # alerts, severities and dependency graphs
    history_days: 30       # versions of objects, once replaced or deleted
  watcher:
    enabled: true          # false: look only where an alert points, and follow that to its end
    interval: 15
    known_good_after: 300  # how long specs must stand healthy before they count as known-good
  storm:
    workloads: 10          # that begin to fail within the window
    window: 120            # also the calm that ends a storm
    nodes: true            # a third of the nodes failing is a storm; fewer hold up only their pods' namespaces
  # No defaults. Each url may also be {env: NAME} or {file: PATH}.
  # webhook: {url: "https://hooks.example.com/pawl", token: {env: HOOK_TOKEN}}
  # heartbeat: {url: "https://monitor.example.com/ping/pawl", interval: 60}
  # external_url: https://pawl.example.com   # where browsers reach it, for links and single sign-on
  # pagerduty: {routing_key: {env: PAGERDUTY_ROUTING_KEY}, drills: false}   # see docs/integrations.md
  # oidc:                  # see docs/integrations.md
  #   issuer: https://id.example.com
  #   client_id: pawl
  #   client_secret: {env: OIDC_CLIENT_SECRET}
  #   groups: {sre: approver}
  #   scopes: [email, profile]
  #   groups_claim: groups
  #   name_claim: email    # names a person in the audit trail
  #   ca_file: null
  # slack:                 # see docs/integrations.md
  #   channel: C0123456789
  #   approvers: [U0123456789]
  #   bot_token: {env: SLACK_BOT_TOKEN}
  #   app_token: {env: SLACK_APP_TOKEN}   # or signing_secret
  #   api_url: https://slack.com/api/
