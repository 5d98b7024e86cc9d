{{- if .Values.token.value }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "forwarder.tokenSecret" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "forwarder.labels" . | nindent 4 }}
data:
  token: {{ b64enc .Values.token.value | quote }}
{{- end }}
