apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "labels" . | nindent 4 }}
    high-availability-config.resources.gardener.cloud/type: server
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "labels" . | nindent 8 }}
        # A seed's network policies deny what no label allows. A provider that calls
        # its cloud also needs networking.gardener.cloud/to-public-networks.
        networking.gardener.cloud/to-dns: allowed
        networking.gardener.cloud/to-runtime-apiserver: allowed
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
        prometheus.io/name: provider-{{ .Values.type }}
    spec:
      serviceAccountName: {{ include "name" . }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: extension
          image: {{ .Values.image | quote }}
          args:
            # Nothing outside the pod can reach the default, 127.0.0.1.
            - --health-bind-address=:8081
            - --metrics-bind-address=:8080
            - --leader-election-namespace={{ .Release.Namespace }}
            - --leader-election-id=provider-{{ .Values.type }}-leader-election
            {{- with .Values.extensionClasses }}
            - --extension-classes={{ join "," . }}
            {{- end }}
            {{- if .Values.health.enabled }}
            - --heartbeat-namespace={{ .Release.Namespace }}
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --sidecar-image={{ required "set webhook.sidecarImage to the image of the provider's MCM driver" .Values.webhook.sidecarImage }}
            - --webhook-bind-address=:10250
            - --webhook-namespace={{ .Release.Namespace }}
            - --webhook-service={{ include "name" . }}
            - --webhook-service-port={{ .Values.webhook.servicePort }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          ports:
            - name: health
              containerPort: 8081
            - name: metrics
              containerPort: 8080
            - name: webhook
              containerPort: 10250
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "name" . }}
  namespace: {{ .Release.Namespace }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "labels" . | nindent 6 }}
