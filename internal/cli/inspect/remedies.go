package inspect

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
)

const (
	readTheLog = "run berth doctor, and read the controller's log"
	makeRoom   = "add nodes, or wait for a pod to end and its slot to cool down"
	elsewhere  = "run the pod on another node"
)

var remedies = map[cause.Code]string{
	cause.TooManyRequested:   "ask for fewer, or use a larger instance type",
	cause.NoServiceAccount:   "create the pod's ServiceAccount",
	cause.AnnotationRefused:  "let the controller patch pods: check its RBAC with berth doctor, and other admission webhooks",
	cause.NoRequest:          "check the webhook with berth doctor. Berth moves a ReplicaSet's pod by itself if it can; recreate any other",
	cause.NoPolicy:           "restore the policy, or recreate the pod to give it the node's security groups",
	cause.InvalidPolicy:      "correct the policy, or delete it; berth doctor lists each that is invalid",
	cause.GroupNotFound:      "create that security group in the nodes' VPC, or correct the name or tag in the policy",
	cause.GroupAmbiguous:     "leave that tag on one security group only, or give the group's id or name in the policy",
	cause.GroupLookUpPending: "wait a moment for EC2's answer; if this lasts, " + readTheLog,
	cause.GroupLookUpFailed:  "let the controller call ec2:DescribeSecurityGroups; berth doctor tries its actions",
	cause.NotFollowing:       recreate + ", or take " + settings.FollowKey + " out of " + configMap + " to have Berth put every pod right",
	cause.CannotSurge:        recreate + " at a time that suits it, or remove what keeps Berth from starting another first",

	cause.SlotsInUse:       makeRoom,
	cause.SlotsCooling:     makeRoom,
	cause.NodeGone:         recreate + " on another node",
	cause.NoTrunkRequested: "set ENABLE_POD_ENI=true on the VPC CNI, DaemonSet kube-system/aws-node",
	cause.NoDeviceIndex:    "detach an ENI from the instance, or replace the node",
	cause.WrongOS:          "set the node selector kubernetes.io/os to the pod's operating system, and " + recreate,
	cause.WindowsIPAMOff:   `set enable-windows-ipam to "true" in ` + configMap,
	cause.InstanceType:     "use an instance type that takes branch ENIs, or give a new type's limit in " + configMap,
	cause.ENIConfig:        "create or correct the node's ENIConfig",
	cause.TrunkDrift:       "replace the node to correct its trunk; its pods need nothing",
	cause.SubnetNotInVPC:   "correct the controller's --vpc-id, or the subnet in the node's ENIConfig",

	cause.SubnetFull:       "free addresses in the node's subnet, or use nodes in another",
	cause.NoPrefix:         "reserve /28 blocks in the node's subnet, or turn prefix delegation off",
	cause.GroupsRejected:   "make each of the policy's groupIds a group of the nodes' VPC, and keep their number within the quota for an ENI; Berth then tries again",
	cause.Unauthorized:     "give the controller the IAM policy for pod network; berth doctor tries its actions",
	cause.Credentials:      "mend the controller's AWS credentials",
	cause.Throttled:        "wait: EC2 is throttling the account, and Berth keeps trying",
	cause.Quota:            "raise the EC2 quota that the message names",
	cause.InvalidParameter: "if this is about the trunk, ask AWS to allow-list the account for ENI trunking",

	cause.Other: "Berth keeps trying; if this lasts, " + readTheLog,
}

// remedyFor returns the advice for a cause. An unknown or empty code, as from a
// newer controller, gets general advice.
func remedyFor(code cause.Code) string { return cmp.Or(remedies[code], remedies[cause.Other]) }

func causeOf(event corev1.Event) cause.Code { return cause.Code(event.Annotations[cause.Annotation]) }
