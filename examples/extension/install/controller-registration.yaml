# For a landscape without gardener-operator, in place of extension.yaml. Apply it to the garden cluster.
apiVersion: core.gardener.cloud/v1
kind: ControllerDeployment
metadata:
  name: provider-sim
helm:
  ociRepository:
    ref: registry.example.com/charts/provider-sim:0.1.0
  values:
    image: registry.example.com/provider-sim:0.1.0
    webhook:
      sidecarImage: registry.example.com/machine-controller-manager-provider-sim:0.1.0
---
apiVersion: core.gardener.cloud/v1beta1
kind: ControllerRegistration
metadata:
  name: provider-sim
  annotations:
    security.gardener.cloud/pod-security-enforce: restricted
spec:
  resources:
    - kind: Worker
      type: sim
  deployment:
    deploymentRefs:
      - name: provider-sim
