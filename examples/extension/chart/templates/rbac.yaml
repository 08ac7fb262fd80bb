# What the extension may do in a seed.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "name" . }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "name" . }}
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [workers]
    verbs: [get, list, watch, patch]
  - apiGroups: [extensions.gardener.cloud]
    resources: [workers/status]
    verbs: [patch]
  # plan -A needs list, and --ignore-operation-annotation watch too.
  - apiGroups: [extensions.gardener.cloud]
    resources: [clusters]
    verbs: [get, list, watch]
  # A restore creates sets and machines, and a migration releases them.
  - apiGroups: [machine.sapcloud.io]
    resources: [machinedeployments, machinesets, machines]
    verbs: [list, watch, create, patch, delete]
  # A restore writes the status of the sets that it creates.
  - apiGroups: [machine.sapcloud.io]
    resources: [machinesets/status]
    verbs: [patch]
  # Classes and secrets are never cached, so they are not watched.
  - apiGroups: [machine.sapcloud.io]
    resources: [machineclasses]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, patch, delete]
  # MCM is stopped for hibernation and for a move. The health check watches it.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [machine-controller-manager]
    verbs: [get, list, watch, patch]
  # A move waits for MCM's pods to end, and a stuck MCM is restarted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  {{- if .Values.webhook.enabled }}
  # The webhook registers itself, with the extension's namespace as the owner.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ include "name" . }}-sidecar]
    verbs: [create, patch, update]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [{{ .Release.Namespace }}]
    verbs: [get]
  # cert-controller puts its CA into the registration.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "name" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "name" . }}
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "name" . }}
  namespace: {{ .Release.Namespace }}
rules:
  # RBAC cannot limit a create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [provider-{{ .Values.type }}-leader-election, gardener-extension-heartbeat]
    verbs: [get, update]
  # The election reports through the older events API.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- if .Values.webhook.enabled }}
  # cert-controller keeps the webhook's certificates in a Secret.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "name" . }}-sidecar]
    verbs: [update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "name" . }}
  namespace: {{ .Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "name" . }}
    namespace: {{ .Release.Namespace }}
