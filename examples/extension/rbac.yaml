# What the extension may do in a seed. Create the namespace provider-sim first.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: provider-sim
  namespace: provider-sim
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: provider-sim
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [workers]
    verbs: [get, list, watch, patch]
  - apiGroups: [extensions.gardener.cloud]
    resources: [workers/status]
    verbs: [patch]
  # --ignore-operation-annotation needs list and watch.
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
  # MCM is stopped for hibernation and for a move.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [machine-controller-manager]
    verbs: [get, patch]
  # A move waits for MCM's pods to end, and a stuck MCM is restarted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: provider-sim
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: provider-sim
subjects:
  - kind: ServiceAccount
    name: provider-sim
    namespace: provider-sim
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: provider-sim-leader-election
  namespace: provider-sim
rules:
  # RBAC cannot limit a create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [provider-sim-leader-election]
    verbs: [get, update]
  # The election reports through the older events API.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: provider-sim-leader-election
  namespace: provider-sim
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: provider-sim-leader-election
subjects:
  - kind: ServiceAccount
    name: provider-sim
    namespace: provider-sim
