# Replaces the nodes of one node group once they are old or have drifted, early on Saturdays.
apiVersion: berth.dev/v1alpha1
kind: ReplacementPolicy
metadata:
  name: web
spec:
  nodeSelector:
    matchLabels:
      eks.amazonaws.com/nodegroup: web
  maxAge: 30d
  drift: true # Also a node that differs from what its group would launch now.
  budget: 10% # Most nodes in a replacement or NotReady at once, rounded up.
  scratchVolumes: [tmp] # Pods' volumes whose contents may be lost. Any other data on a node blocks it.
  windows:
    - schedule: "0 2 * * SAT"
      duration: 4h
      timeZone: Europe/Berlin
