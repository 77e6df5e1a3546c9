package preflight

import (
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/replacement/plan"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// addRemedies gives each objection its owner and its remedy.
func (n *NodePlan) addRemedies(planner *plan.Planner) {
	for i := range n.Objections {
		o := &n.Objections[i]
		if planner.Advise(o, n.Node); n.Machine.Kind == "" {
			continue
		}
		group := " --auto-scaling-group-name " + plan.ShellWord(n.Machine.Group)
		switch o.Blocker.Reason {
		case "ScaleInProtected":
			o.Remedy.Command = plan.Command{
				Before: "aws autoscaling set-instance-protection" + group + " --instance-ids", Object: plan.ShellWord(nodes.InstanceID(n.Node)), After: "--no-protected-from-scale-in",
			}
		case "LaunchSuspended":
			o.Remedy.Command = plan.Command{Before: "aws autoscaling resume-processes" + group + " --scaling-processes Launch"}
		}
	}
}

// OwnerOf names what launched a machine, as in "Auto Scaling group web", or returns "" if that is not known.
func OwnerOf(machine provider.Machine) string {
	switch {
	case machine.Kind == "":
		return ""
	case machine.Kind == provider.AutoScalingGroup:
		return "Auto Scaling group " + machine.Group
	case machine.Group == "":
		return "Karpenter NodeClaim " + machine.NodeClaim
	}
	return "Karpenter NodePool " + machine.Group
}
