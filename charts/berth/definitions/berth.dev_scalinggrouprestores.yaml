---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: scalinggrouprestores.berth.dev
spec:
  group: berth.dev
  names:
    categories:
    - berth
    kind: ScalingGroupRestore
    listKind: ScalingGroupRestoreList
    plural: scalinggrouprestores
    singular: scalinggrouprestore
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.group
      name: Group
      type: string
    - jsonPath: .status.suspendedProcesses
      name: Suspended
      type: string
    - jsonPath: .status.originalMaxSize
      name: Original MaxSize
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ScalingGroupRestore records Berth's changes to one Auto Scaling group before they are made, so that they are undone
          even after a crash or once the replacement has gone. Berth creates it, and deletes it when nothing is left to
          restore. Deleting it while no replacement runs in the group makes Berth leave the group as it is.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ScalingGroupRestoreSpec identifies an Auto Scaling group.
            properties:
              group:
                description: Group is the name of the Auto Scaling group.
                type: string
              zone:
                description: Zone is one of its availability zones, which tells Berth
                  the region.
                type: string
            required:
            - group
            type: object
          status:
            description: |-
              Status is not a subresource, so that one request can create the object
              together with its first record.
            properties:
              journal:
                description: Journal is Berth's own record, from which the other fields
                  are derived. Its shape may change.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              keptInstances:
                description: KeptInstances are new instances that a failed replacement
                  left in service. Desired capacity is one higher for each.
                items:
                  type: string
                type: array
              message:
                description: |-
                  Message describes any change that no replacement needs any more but that
                  Berth cannot undo yet, and says why. It is usually empty.
                type: string
              originalMaxSize:
                description: OriginalMaxSize is the MaxSize to go back to, if Berth
                  has raised it.
                format: int32
                type: integer
              protectedInstances:
                description: |-
                  ProtectedInstances are the instances that Berth has protected from
                  scale-in, and will unprotect.
                items:
                  type: string
                type: array
              suspendedProcesses:
                description: |-
                  SuspendedProcesses are the scaling processes that Berth has suspended and
                  will resume.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
