# In the worst order: each object comes before what it needs.
apiVersion: stack.example.com/v1
kind: Probe
metadata: { name: web, namespace: stack }
spec: { targets: [{ url: 'http://web' }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web, namespace: stack, creationTimestamp: null }
spec:
  replicas: 2
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      serviceAccountName: web
      hostNetwork: false
      containers:
        - name: web
          image: web:1
          ports: [{ containerPort: 8080 }]
          resources: { requests: { cpu: 0.5, memory: 3072Mi } }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: web, namespace: stack }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stack-reader }
subjects: [{ kind: ServiceAccount, name: web, namespace: stack }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: stack-reader }
rules: [{ apiGroups: [stack.example.com], resources: [probes], verbs: [get, list] }]
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: web, namespace: stack }
---
apiVersion: v1
kind: Secret
metadata: { name: web, namespace: stack }
stringData: { password: example }
