# Required. "tidemark cluster add" prints the first three.
cluster: ''
endpoint: ''
bus: ''
# Built from infra/Dockerfile, with its tag or digest.
image: ''
imagePullSecrets: []

# A Secret of yours with the forwarder's token. The chart takes no token itself, since Helm would keep a copy.
token:
  secretName: tidemark-forwarder
  key: token

# How it gets AWS credentials. EKS Pod Identity needs neither of these: associate the role with the service account.
aws:
  # IRSA: becomes the service account's annotation eks.amazonaws.com/role-arn.
  roleArn: ''
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  secretName: ''

# Resources as kubectl names them, GROUP/* or *. With any include, nothing else is recorded.
include: []
exclude: []
heartbeat: 30s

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
# Such as HTTPS_PROXY, with the range of the cluster's Services in NO_PROXY.
env: []
nodeSelector: { kubernetes.io/os: linux }
tolerations: []
affinity: {}
priorityClassName: ''
