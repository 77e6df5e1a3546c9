# RBAC cannot say which pods Berth may create, delete or change, so this policy does.
# The chart puts Berth's user name in place of BERTH_USER, and whether interruptions are on in place of BERTH_INTERRUPTIONS.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-surge
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: berth
      expression: request.userInfo.username == "BERTH_USER"
    - name: no-dry-run
      expression: '!request.?dryRun.orValue(false)'
  variables:
    # The pod as it is stored, or as it would be if it is new.
    - name: pod
      expression: 'request.operation == "CREATE" ? object : oldObject'
    - name: standIn
      expression: >-
        variables.pod.metadata.?ownerReferences.orValue([]).exists(owner,
        owner.?controller.orValue(false) && owner.kind == "Surge" && owner.apiVersion.startsWith("berth.dev/"))
    - name: update
      expression: request.operation == "UPDATE"
    # An earlier Berth took pods away from their ReplicaSets and labelled them berth.dev/surged. This one gives them back.
    - name: givenBack
      expression: >-
        variables.update && "berth.dev/surged" in oldObject.metadata.?labels.orValue({}) &&
        !oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false)) &&
        object.metadata.?ownerReferences.orValue([]).filter(owner,
        !(owner.?controller.orValue(false) && owner.kind == "ReplicaSet" && owner.apiVersion == "apps/v1")) ==
        oldObject.metadata.?ownerReferences.orValue([])
    # When AWS is taking a node, a pod whose eviction is refused is deleted in time for its grace period. It is never deleted by force.
    - name: interrupted
      expression: BERTH_INTERRUPTIONS && request.operation == "DELETE" && request.?options.?gracePeriodSeconds.orValue(0) > 0
  validations:
    - expression: variables.update || variables.standIn || variables.interrupted
      message: Berth may create and delete only pods that a Surge controls
      reason: Forbidden
    - expression: >-
        !variables.update || variables.standIn || variables.givenBack ||
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([])
      message: Berth may change the owners only of pods that a Surge controls
      reason: Forbidden
    # Added labels and new values pass, since a mutating webhook may set those in any update.
    # During an upgrade the earlier Berth swaps a label for berth.dev/surged, and this one swaps it back.
    - expression: >-
        !variables.update ||
        [object, oldObject].exists(pod, "berth.dev/surged" in pod.metadata.?labels.orValue({})) ||
        oldObject.metadata.?labels.orValue({}).all(key, key in object.metadata.?labels.orValue({}))
      message: Berth may not take a label off a pod
      reason: Forbidden
    - expression: >-
        !variables.update ||
        object.spec.containers.map(c, c.image) == oldObject.spec.containers.map(c, c.image) &&
        object.spec.?initContainers.orValue([]).map(c, c.image) == oldObject.spec.?initContainers.orValue([]).map(c, c.image)
      message: Berth may not change a pod's images
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-surge
spec:
  policyName: berth-surge
  validationActions: [Deny]
