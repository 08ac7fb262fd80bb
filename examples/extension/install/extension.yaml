# For a landscape with gardener-operator. Apply it to the runtime cluster, after you have
# pushed the chart and both images.
apiVersion: operator.gardener.cloud/v1alpha1
kind: Extension
metadata:
  name: provider-sim
  annotations:
    security.gardener.cloud/pod-security-enforce: restricted
spec:
  # A Shoot also needs the kinds Infrastructure and ControlPlane. Add them once this
  # program serves them, unless another extension does.
  resources:
    - kind: Worker
      type: sim
  deployment:
    extension:
      helm:
        ociRepository:
          ref: registry.example.com/charts/provider-sim:0.1.0
      values:
        image: registry.example.com/provider-sim:0.1.0
        webhook:
          sidecarImage: registry.example.com/machine-controller-manager-provider-sim:0.1.0
