# The Worker that the demo runs by default. Copy it to try your own with --worker.
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Worker
metadata:
  name: shop
  namespace: shoot--demo--shop
spec:
  type: sim
  region: north
  secretRef:
    name: cloudprovider
    namespace: shoot--demo--shop
  pools:
  - name: web
    machineType: small
    machineImage:
      name: demo-os
      version: 1.0.0
    minimum: 3
    maximum: 9
    maxSurge: 3
    maxUnavailable: 0
    zones: [north-a, north-b, north-c]
    nodeAgentSecretName: node-agent-web
    userDataSecretRef:
      name: user-data-web
      key: cloud_config
    nodeTemplate:
      capacity: {cpu: "2", gpu: "0", memory: 8Gi}
  - name: db
    machineType: large
    machineImage:
      name: demo-os
      version: 1.0.0
    minimum: 2
    maximum: 2
    maxSurge: 2
    maxUnavailable: 0
    zones: [north-a, north-b]
    nodeAgentSecretName: node-agent-db
    userDataSecretRef:
      name: user-data-db
      key: cloud_config
    nodeTemplate:
      capacity: {cpu: "8", gpu: "0", memory: 64Gi}
