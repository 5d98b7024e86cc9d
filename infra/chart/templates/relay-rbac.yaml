{{- if (.Values.relay).enabled }}
{{- $role := printf "%s:%s:relay" .Release.Namespace .Release.Name -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role | quote }}
  labels: {{- include "forwarder.labels" . | nindent 4 }}
rules: {{ required "set relay.rules, or upgrade with --reset-then-reuse-values" .Values.relay.rules | toJson }}
{{- /* The empty name stands for the whole cluster. The schema keeps it out of relay.namespaces. */}}
{{- range .Values.relay.namespaces | default (list "") | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if . }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ $role | quote }}
  {{- with . }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "forwarder.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $.Release.Name | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
