apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "forwarder.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  # Two at once do no harm, and with none a watch may expire. So the new one is ready before the old one goes.
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: {{- include "forwarder.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ toJson (merge (include "forwarder.labels" . | fromYaml) .Values.podLabels) }}
      {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString .Values.port) }}
      {{- $annotations := merge (deepCopy .Values.podAnnotations) $scrape }}
      {{- /* A pod reads its token once, so a new token must make new pods. */}}
      {{- with .Values.token.value }}{{ $_ := set $annotations "checksum/token" (sha256sum . | trunc 16) }}{{ end }}
      annotations: {{ toJson $annotations }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      # A Service named "tidemark" would otherwise set TIDEMARK_ variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        {{- if not .Values.openShift }}
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        {{- end }}
        seccompProfile: { type: RuntimeDefault }
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      containers:
        - name: forwarder
          image: {{ required "set image to one built from infra/Dockerfile" .Values.image | quote }}
          args:
            - forward
            - {{ printf "--cluster=%v" (required "set cluster to the name given to tidemark cluster add" .Values.cluster) | quote }}
            - {{ printf "--heartbeat=%v" .Values.heartbeat | quote }}
            {{- with .Values.window }}
            - {{ printf "--window=%v" . | quote }}
            {{- end }}
            - --port={{ int .Values.port }}
            - {{ printf "--bind=%v" .Values.bind | quote }}
            {{- if (.Values.relay).enabled }}
            - --relay
            {{- end }}
            {{- range .Values.include }}
            - {{ printf "--include=%v" . | quote }}
            {{- end }}
            {{- range .Values.exclude }}
            - {{ printf "--exclude=%v" . | quote }}
            {{- end }}
          env:
            - name: TIDEMARK_ENDPOINT
              value: {{ required "set endpoint to the stack's output ApiUrl" .Values.endpoint | quote }}
            {{- with .Values.bus }}
            - name: TIDEMARK_BUS
              value: {{ . | quote }}
            {{- end }}
            - name: TIDEMARK_TOKEN
              valueFrom:
                secretKeyRef:
                  {{- if .Values.token.value }}
                  name: {{ include "forwarder.tokenSecret" . }}
                  key: token
                  {{- else }}
                  name: {{ .Values.token.secretName | quote }}
                  key: {{ .Values.token.key | quote }}
                  {{- end }}
            # Without credentials of its own it fails, and does not borrow the node's role.
            - name: AWS_EC2_METADATA_DISABLED
              value: 'true'
            {{- if or (.Values.proxy).url (.Values.proxy).secretName }}
            - name: HTTPS_PROXY
              {{- with .Values.proxy.secretName }}
              valueFrom:
                secretKeyRef: { name: {{ . | quote }}, key: url }
              {{- else }}
              value: {{ .Values.proxy.url | quote }}
              {{- end }}
            # The kubelet fills in the API server's address.
            - name: NO_PROXY
              value: {{ prepend (.Values.proxy.noProxy | default list) "$(KUBERNETES_SERVICE_HOST)" | join "," | quote }}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          {{- with .Values.aws.secretName }}
          envFrom:
            - secretRef: { name: {{ . | quote }} }
          {{- end }}
          ports:
            - { name: metrics, containerPort: {{ int .Values.port }} }
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
