# Required. "tidemark cluster add" prints the first two.
cluster: ''
endpoint: ''
# Built from infra/Dockerfile, with its tag or digest.
image: ''
imagePullSecrets: []

token:
  # The forwarder's token. Helm keeps a copy in its record of the release.
  value: ''
  # Without a value: a Secret of yours that holds it.
  secretName: tidemark-forwarder
  key: token

# Makes Tidemark's requests to the API server, for a cluster that was added with --relay.
relay:
  enabled: false
  # Where it may write. With none, the whole cluster. They must exist. What it may list is set by "readable" alone.
  namespaces: []
  # What it may do there. Without bind and escalate, a bundle's roles can grant only what these rules do. RBAC cannot
  # leave pods/exec and the like out of '*', so the forwarder itself refuses every subresource.
  rules:
    - apiGroups: ['*']
      resources: ['*']
      verbs: [get, list, create, update, patch, delete, bind, escalate]

# Each request is made by one replica. Each replica sends every event, so two cost more.
replicas: 1

# For Tidemark and AWS. The API server is always reached directly.
proxy:
  # An http:// or https:// URL.
  url: ''
  # For a URL with a password: a Secret of yours that holds it under the key "url".
  secretName: ''
  # More for NO_PROXY.
  noProxy: []

# Admits no connection to the pod, and so no scrape of its metrics. The kubelet's probes still pass.
networkPolicy:
  enabled: false
  # Rules as in a NetworkPolicy. With none, egress is not limited. It needs DNS, the API server, and port 443 or the proxy:
  #   - ports: [{ port: 53, protocol: UDP }, { port: 53 }, { port: 443 }, { port: 6443 }]
  egress: []

# With the stack's output BusArn here, it sends events with an AWS identity of its own. Without, it needs none.
bus: ''
# That identity. EKS Pod Identity needs neither of these: associate the role with the service account.
aws:
  # IRSA: becomes the service account's annotation eks.amazonaws.com/role-arn.
  roleArn: ''
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  secretName: ''

# Resources as kubectl names them, GROUP/* or *. With any include, nothing else is recorded.
include: []
exclude: []
heartbeat: 30s
# How far a busy resource's history may lag, from 1s to 20s. Shorter costs more. Empty means 20s.
window: ''

# What it may list and watch. It always may read namespaces and CRDs.
readable:
  - apiGroups: ['*']
    resources: ['*']

# For /healthz, /readyz and /metrics. In an IPv6 cluster, bind to '::'.
port: 8080
bind: 0.0.0.0
# Makes a PodMonitor, for the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}

# Node sizes its heap from the memory limit, to about half. Buffers take from the rest.
resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 1Gi }

# OpenShift gives each namespace its own user and group ids, and refuses a pod that names others.
openShift: false

serviceAccountAnnotations: {}
podAnnotations: {}
podLabels: {}
env: []
nodeSelector: { kubernetes.io/os: linux }
tolerations: []
affinity: {}
priorityClassName: ''
