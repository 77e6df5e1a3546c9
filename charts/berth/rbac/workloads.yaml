# What workloads needs beside common.yaml. "namespaced" becomes a Role in each namespace that is served.
cluster:
  # A last look at a node before its pod is evicted.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  # What other pods leave free on a node.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
namespaced:
  # The get is a last look at a Workload before it adopts a Deployment.
  - apiGroups: [berth.dev]
    resources: [workloads]
    verbs: [get, list, watch]
  # The admission plugin OwnerReferencesPermissionEnforcement asks for the second before a Workload may own its
  # Deployment.
  - apiGroups: [berth.dev]
    resources: [workloads/status, workloads/finalizers]
    verbs: [update]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, update, delete]
  # During a rollout Berth scales the old ReplicaSets down itself.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, patch]
  # The create is only ever a dry run, which shows what admission adds to a pod. It gives no power that creating
  # Deployments does not. The patch is for the deletion cost, and for cluster-autoscaler's annotation daemonset-pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Whether those that a template names exist. Berth reads their data only for a Workload with rollout.onConfigChange.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get]
