# A kubectl dump of a Shoot that is in every state that would stop a Worker.
apiVersion: v1
kind: List
metadata:
  resourceVersion: ""
items:
- apiVersion: v1
  kind: Secret
  metadata: {name: cloudprovider, namespace: shoot--team--lab}
  stringData: {token: not-for-printing}
- apiVersion: extensions.gardener.cloud/v1alpha1
  kind: Cluster
  metadata: {name: shoot--team--lab, resourceVersion: "812"}
  spec:
    cloudProfile:
      apiVersion: core.gardener.cloud/v1beta1
      kind: CloudProfile
      spec:
        machineImages:
        - name: lab-os
          versions:
          - {version: 7.1.0, architectures: [amd64, arm64]}
    seed:
      apiVersion: core.gardener.cloud/v1beta1
      kind: Seed
      status:
        gardener: {version: v1.150.0}
    shoot:
      apiVersion: core.gardener.cloud/v1beta1
      kind: Shoot
      metadata:
        name: lab
        annotations: {confirmation.gardener.cloud/force-deletion: "true"}
      spec:
        fieldFromTheFuture: true
        hibernation: {enabled: true}
        kubernetes: {version: 1.33.2}
      status:
        gardener: {version: v1.150.0}
        hibernated: true
        lastOperation: {type: Reconcile, state: Failed}
        technicalID: shoot--old--name
- apiVersion: extensions.gardener.cloud/v1alpha1
  kind: Worker
  metadata:
    name: lab
    namespace: shoot--team--lab
    annotations: {gardener.cloud/operation: migrate}
    creationTimestamp: "2025-03-01T08:00:00Z"
    deletionTimestamp: "2025-04-01T08:00:00Z"
    finalizers: [extensions.gardener.cloud/worker]
    generation: 41
    resourceVersion: "977"
    uid: 00000000-0000-4000-8000-000000000001
  spec:
    type: basement
    region: south
    secretRef: {name: cloudprovider, namespace: shoot--team--lab}
    pools:
    - name: main
      architecture: arm64
      machineType: tiny
      machineImage: {name: lab-os, version: 7.1.0}
      minimum: 3
      maximum: 6
      maxSurge: 25%
      maxUnavailable: 0
      zones: [south-1, south-2]
      providerConfig:
        apiVersion: basement.example.com/v1
        kind: WorkerConfig
        volume: {shelf: 2}
    - name: pinned
      machineType: tiny
      machineImage: {name: lab-os, version: 6.0.0}
      minimum: 1
      maximum: 1
      maxSurge: 0
      maxUnavailable: 1
      updateStrategy: AutoInPlaceUpdate
      zones: [south-1]
  status:
    lastOperation: {type: Migrate, state: Succeeded, progress: 100}
    observedGeneration: 41
    state:
      machineDeployments:
        shoot--old--name-main-z1: {replicas: 5}
