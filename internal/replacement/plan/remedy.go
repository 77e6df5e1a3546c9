package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/standin"
)

// Remedy says how to lift a blocker.
type Remedy struct {
	// Text is one or more sentences.
	Text string
	// Flag is the flag of berth replace that lifts the blocker, if there is one.
	// Text names it too.
	Flag string
	// Command is a shell command that lifts the blocker. It is the zero value if
	// no single command does.
	Command Command
}

// Command is a line for a shell, already quoted. Commands that differ only in Object can be joined into one.
type Command struct{ Before, Object, After string }

func (c Command) String() string { return strings.TrimSpace(c.Before + " " + c.Object + " " + c.After) }

const (
	cannotReplace = "Berth cannot replace this node; leave it out."
	checkAccess   = "Check the credentials and permissions; berth doctor tests the controller's."
)

// remedies holds what can be said from a blocker's reason alone.
var remedies = map[string]Remedy{
	"DoNotDisrupt":         {Text: "Ask whoever set the annotation, and then remove it."},
	reasonLocalData:        {Text: "Move the data, or consent to its loss with --scratch-volumes or --allow-local-data-loss."},
	"NoController":         {Text: "Move the pod yourself, or consent to its loss with --allow-unmanaged-pods.", Flag: "--allow-unmanaged-pods"},
	"ControlPlane":         {Text: "See to etcd's membership, and consent with --allow-control-plane.", Flag: "--allow-control-plane"},
	ReasonNotEmpty:         {Text: "None is needed: the node is in use again."},
	ReasonBudget:           {Text: "Mend the budget's unready pods, add a replica, or relax the budget."},
	"PredecessorFailing":   {Text: "Mend the StatefulSet's earlier pod."},
	"PinnedToNode":         {Text: "Let the pod run on other nodes, or move it yourself."},
	"ClaimNotFound":        {Text: "Create the claim, or mend the pod's template."},
	ReasonNoRoom:           {Text: "Make room on another node, or relax the rule that keeps the pod off it."},
	"ScaleInProtected":     {Text: "Ask whoever protected the instance, and then remove the protection."},
	"AtMaxSize":            {Text: "Raise the group's MaxSize, or let Berth raise and restore it with --allow-max-size-increase.", Flag: "--allow-max-size-increase"},
	"AtMinSize":            {Text: "Lower the group's MinSize."},
	"ZonesUneven":          {Text: "Retire a node of the fullest zone, or suspend the group's AZRebalance process."},
	"InstanceRefresh":      {Text: "Wait for the instance refresh, or cancel it."},
	"LaunchSuspended":      {Text: "Resume the group's Launch process."},
	"NodeGroupUpdating":    {Text: "Wait for EKS to finish."},
	"WarmPoolOutdated":     {Text: "Terminate the warm pool's outdated instances."},
	"WarmPoolReuse":        {Text: "Turn off the warm pool's ReuseOnScaleIn, or use an instance refresh."},
	"NodePoolMismatch":     {Text: "Change the pod or the NodePool, or retire the node if the pod fits on another."},
	"AlreadyDisrupting":    {Text: "Leave the node to the controller that is removing it."},
	"InvalidCheck":         {Text: "Correct the check's path or pattern."},
	"InstanceNotInService": {Text: "Wait for the instance. If it has been terminated, delete the Node."},
	"AlreadyReplacing":     {Text: "Wait for the other replacement; berth follow shows it."},
	"NodeNotFound":         {Text: "Check the name."},
	"UnknownOwner":         {Text: cannotReplace},
	"WeightedGroup":        {Text: cannotReplace},
	"StaticNodePool":       {Text: cannotReplace},
	"AWSRefused":           {Text: checkAccess},
	"PreflightError":       {Text: checkAccess},

	"SuccessorNotReady":      {Text: "Describe the successor, to see why it is not Ready."},
	"OneAtATime":             {Text: "Describe the pod that is waited for."},
	"JobRunning":             {Text: "Wait for the Job, or start again with another --job-timeout."},
	"LoadBalancer":           {Text: "Check that the successor's node is not itself kept out of load balancers."},
	"SurgeWaiting":           {Text: "See what the Surge waits for, with kubectl get surges --all-namespaces."},
	"EvictionRefused":        {Text: "Look for the webhook or admission policy that refuses the eviction."},
	"SuccessorUnschedulable": {Text: "Make room for the successor, or relax the rule that the scheduler names."},
	"Changed":                {Text: "Find what keeps editing or creating the pod."},
	"Terminating":            {Text: "Check the pod's grace period and finalizers."},
	"VolumeAttached":         {Text: "Check the CSI driver."},
}

// RemedyFor returns the general remedy for a blocker's reason, or the zero
// value if the reason is unknown. The objections that preflight returns have
// more exact remedies, with commands.
func RemedyFor(b v1alpha1.Blocker) Remedy { return remedies[b.Reason] }

// Advise fills in an objection's Owner and Remedy. node is nil if the Node does
// not exist.
func (p *Planner) Advise(o *Objection, node *corev1.Node) {
	var pod *corev1.Pod
	if namespace, name, found := strings.Cut(o.Blocker.Pod, "/"); found {
		pod = p.state.Pods.Get(namespace, name)
	}
	if o.Remedy = RemedyFor(o.Blocker); pod != nil {
		o.Owner = p.ownerOf(pod)
	}
	switch reason := o.Blocker.Reason; {
	case reason == reasonLocalData && len(o.Volumes) > 0:
		flag := "--scratch-volumes " + strings.Join(o.Volumes, ",")
		o.Remedy = Remedy{Text: "If that is scratch space, consent to its loss with " + flag + ".", Flag: flag}
	case reason == reasonLocalData:
		o.Remedy = Remedy{Text: "Move the data, or consent to its loss with --allow-local-data-loss.", Flag: "--allow-local-data-loss"}
	case reason == "DoNotDisrupt" && o.Blocker.Pod == "":
		o.Remedy.Command = Command{"kubectl annotate node", node.Name, removing(pods.NodeMarks(node))}
	case pod == nil:
		// A watch may have dropped the pod since it was judged.
	case reason == "DoNotDisrupt":
		if keys := pods.PodMarks(pod, p.now); len(keys) > 0 {
			o.Remedy.Command = Command{"kubectl annotate pod -n " + pod.Namespace, pod.Name, removing(keys)}
		}
		if pods.Controller(pod) != "" {
			o.Remedy.Text += " If it comes from the owner's template, each new pod will have it too."
		}
	case reason == "NoController" && pods.DetachedFromReplicaSet(pod):
		o.Remedy = Remedy{Text: "Wait for Berth to give the pod back to its ReplicaSet."}
	case reason == ReasonBudget:
		o.Remedy = cmp.Or(p.budgetRemedy(pod), o.Remedy)
	}
}

// budgetRemedy suggests how to let a pod past the PodDisruptionBudget that
// blocks its eviction.
func (p *Planner) budgetRemedy(pod *corev1.Pod) Remedy {
	covering := p.budgetsIn(pod.Namespace).covering(pod)
	if len(covering) != 1 {
		return Remedy{Text: "Change the budgets' selectors, so that only one covers the pod."}
	}
	b := covering[0]
	patch := func(spec string) Command {
		// A budget's name, unlike a pod's, may hold nearly any character, and begin like a flag.
		return Command{"kubectl patch -n " + pod.Namespace, ShellWord("pdb/" + b.object.Name), fmt.Sprintf(`--type=merge -p '{"spec":{%s}}'`, spec)}
	}
	switch {
	case ownedByCustomResource(b.object):
		return Remedy{Text: "An operator owns the budget, so change it through that operator."}
	case slices.ContainsFunc(b.failing, func(other *corev1.Pod) bool { return other.UID == pod.UID }):
		return Remedy{Text: "Mend the pod, or let the budget release pods that are not Ready.", Command: patch(`"unhealthyPodEvictionPolicy":"AlwaysAllow"`)}
	case len(b.failing) > 0:
		text := "Mend " + namePods(b.failing) + "."
		if expected := b.expectedPods(pod); expected <= mustStay(b.object.Spec, expected) && standin.Obstacle(p.state, pod) != "" {
			text += " Also relax the budget, which would have no pod to spare even then."
		}
		return Remedy{Text: text}
	case b.unscalable != nil || len(b.unmanaged) > 0:
		// Over such pods only a whole number as minAvailable works.
		return Remedy{Text: "Add a pod, or give the budget a lower whole number as its minAvailable."}
	}
	return Remedy{Text: "Add a replica, if the budget would then have one to spare. Or relax the budget, if one pod may be down for a while.", Command: patch(`"minAvailable":null,"maxUnavailable":1`)}
}

// removing returns the arguments with which kubectl annotate removes these keys.
func removing(keys []string) string { return strings.Join(keys, "- ") + "-" }

// namePods names pods in a sentence, as in "pods shop/a, shop/b".
func namePods(all []*corev1.Pod) string {
	const most = 10
	var names []string
	for _, pod := range all {
		names = append(names, pods.Name(pod))
	}
	slices.Sort(names)
	switch {
	case len(names) == 1:
		return "pod " + names[0]
	case len(names) > most:
		return fmt.Sprintf("pods %s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return "pods " + strings.Join(names, ", ")
}

// ShellWord quotes text, if need be, for a command that somebody will paste.
func ShellWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_/.,:=+@-"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	if !strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) }) {
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	// Such characters are never printed, so they are written as escapes that bash and zsh turn back.
	quoted := []byte("$'")
	for _, b := range []byte(text) {
		if strings.IndexByte(plain, b) >= 0 {
			quoted = append(quoted, b)
		} else {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		}
	}
	return string(quoted) + "'"
}
