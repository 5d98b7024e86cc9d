{{- if (.Values.networkPolicy).enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "forwarder.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "forwarder.selector" . | nindent 6 }}
  {{- with .Values.networkPolicy.egress }}
  policyTypes: [Ingress, Egress]
  egress: {{ toJson . }}
  {{- else }}
  policyTypes: [Ingress]
  {{- end }}
{{- end }}
