# Keeps one pod on each Linux node, and reports its health and version.
apiVersion: berth.dev/v1alpha1
kind: Workload
metadata:
  name: dns-cache
spec:
  version: "1.4" # Copied to status.version once it has rolled out.
  nodeSelector:
    kubernetes.io/os: linux
  rollout:
    maxSurge: 10% # The default: so many nodes run a new pod beside their old one.
    canary: {nodes: 2, healthyFor: 2m} # A version that fails there is rolled back.
  template:
    metadata:
      labels:
        app: dns-cache
    spec:
      containers:
        - name: cache
          image: registry.example/dns-cache:1.4
          resources:
            requests: {cpu: 100m, memory: 64Mi}
