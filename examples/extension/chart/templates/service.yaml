apiVersion: v1
kind: Service
metadata:
  name: {{ include "name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "labels" . | nindent 4 }}
  # Gardener makes the network policies from these.
  annotations:
    networking.resources.gardener.cloud/from-all-seed-scrape-targets-allowed-ports: '[{"protocol":"TCP","port":8080}]'
    networking.resources.gardener.cloud/namespace-selectors: '[{"matchLabels":{"kubernetes.io/metadata.name":"garden"}}]'
    networking.resources.gardener.cloud/pod-label-selector-namespace-alias: extensions
    {{- if .Values.webhook.enabled }}
    networking.resources.gardener.cloud/from-all-webhook-targets-allowed-ports: '[{"protocol":"TCP","port":10250}]'
    # The seed's API server may run outside the seed.
    networking.resources.gardener.cloud/from-world-to-ports: '[{"protocol":"TCP","port":10250}]'
    {{- end }}
spec:
  selector:
    {{- include "labels" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: 8080
    {{- if .Values.webhook.enabled }}
    - name: webhook
      port: {{ .Values.webhook.servicePort }}
      targetPort: 10250
    {{- end }}
