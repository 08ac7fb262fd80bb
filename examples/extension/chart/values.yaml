# The program's cli.Provider.Type. It only names the chart's objects.
type: sim
# Your build of the folder above.
image: provider-sim:dev
replicas: 2
resources:
  requests:
    cpu: 20m
    memory: 64Mi
# Gardenlet creates this class in each seed. Without a gardenlet, set it to "".
priorityClassName: gardener-system-900
extensionClasses: [shoot]
# Further flags, such as --log-level=debug.
extraArgs: []

health:
  enabled: true

# Turn this off if the provider has Gardener's controlplane webhook.
webhook:
  enabled: true
  # The provider's driver for machine-controller-manager.
  sidecarImage: machine-controller-manager-provider-sim:dev
  servicePort: 443
