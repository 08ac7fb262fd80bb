# Apply rbac.yaml first, and replace the image with your build of this folder.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: provider-sim
  namespace: provider-sim
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: provider-sim
  template:
    metadata:
      labels:
        app.kubernetes.io/name: provider-sim
        # A Gardener seed's network policies deny what no label allows.
        networking.gardener.cloud/to-dns: allowed
        networking.gardener.cloud/to-runtime-apiserver: allowed
    spec:
      serviceAccountName: provider-sim
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: extension
          image: provider-sim:dev
          # The kubelet and Prometheus cannot reach the default, 127.0.0.1.
          args:
            - --health-bind-address=:8081
            - --metrics-bind-address=:8080
          ports:
            - name: health
              containerPort: 8081
            - name: metrics
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
          resources:
            requests:
              cpu: 20m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
