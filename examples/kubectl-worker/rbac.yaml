# All that status and check need. pause and resume also need patch on workers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: worker-viewer
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [workers, clusters]
    verbs: [get, list]
  - apiGroups: [machine.sapcloud.io]
    resources: [machinedeployments, machinesets, machines, machineclasses]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [machine-controller-manager]
    verbs: [get, list]
