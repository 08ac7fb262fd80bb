{{- define "name" -}}
gardener-extension-provider-{{ .Values.type }}
{{- end -}}

{{- define "labels" -}}
app.kubernetes.io/name: {{ include "name" . }}
{{- end -}}
