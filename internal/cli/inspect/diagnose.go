package inspect

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// finding is the diagnosis of one pod: its state, the details behind that, and
// what the user can do.
type finding struct {
	state             string
	details, remedies []string
}

func (f finding) because(detail string) finding {
	f.details = append(f.details, detail)
	return f
}

func (f finding) remedy(text string) finding {
	if text != "" && !slices.Contains(f.remedies, text) {
		f.remedies = append(f.remedies, text)
	}
	return f
}

const recreate = "recreate the pod"

// diagnose explains what pod network has given the pod, or why it has not.
func (f podFacts) diagnose() finding {
	pod := f.pod
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	branches, hasBranches := pod.Annotations[vpc.PodENI]
	address, hasAddress := pod.Annotations[vpc.IPv4Address]
	switch kind := vpc.KindOf(pod); {
	case pods.Finished(pod):
		return finding{state: "It has ended, so whatever it was given is released"}
	case hasBranches:
		return f.givenBranches(branches)
	case hasAddress:
		return f.givenAddress(address)
	case pod.DeletionTimestamp != nil:
		return finding{state: "It is being deleted, and will be given nothing"}
	case requested(pod) != "":
		return f.waiting(requested(pod))
	case kind == vpc.HostNetworkPod:
		return finding{state: "It uses the host's network, so it has the node's address and security groups whatever policies say"}
	case mirror:
		return finding{state: "It is a static pod, so it has the node's security groups whatever policies say"}
	case kind == vpc.WindowsPod, len(f.nodes) == 1 && vpc.NodeOS(&f.nodes[0]) == corev1.Windows:
		return f.withoutAddress()
	case kind == vpc.FargatePod && pod.Annotations[vpc.FargateGroupsAnnotation] != "":
		return f.onFargate()
	}
	return f.withoutGroups()
}

func malformed(key, value string) finding {
	return finding{state: "Its annotation " + key + " is malformed, so the CNI cannot set up its network"}.
		because(fmt.Sprintf("The value is %.200q", value)).
		because("Berth writes the annotation once and never mends it, so something else has set or changed it").
		remedy("remove the annotation from the pod's template if it is there, and " + recreate)
}

// givenBranches diagnoses a pod that has the branch ENI annotation.
func (f podFacts) givenBranches(annotation string) finding {
	branches, wellFormed := vpc.ParseBranches(annotation)
	if !wellFormed {
		return malformed(vpc.PodENI, annotation)
	}
	if vpc.Requested(f.pod, vpc.PodENI) == 0 {
		return finding{state: "Its annotation names " + branches[0].ID + ", but it has not asked for a branch ENI, so the CNI ignores that"}.
			remedy("remove the annotation " + vpc.PodENI + " from the pod's template, and " + recreate)
	}
	if vpc.BranchMisplaced(f.pod) {
		found := finding{state: "It does NOT use its branch ENI " + branches[0].ID + ", and has the node's security groups"}.
			because("The CNI reads the request only from the first container, and " + f.pod.Spec.Containers[0].Name + " has none")
		return f.withRepairStatus(found, remedyFor(cause.NoRequest))
	}
	given := make([]string, len(branches))
	for i, b := range branches {
		given[i] = fmt.Sprintf("branch ENI %s: address %s, VLAN %d", b.ID, addressesOf(b), b.VLAN)
	}
	return f.withStartupHint(f.withGroups(finding{state: "It was given " + strings.Join(given, "; and ")}))
}

func addressesOf(b vpc.Branch) string {
	var addresses []string
	if b.IPv4 != "" {
		addresses = append(addresses, b.IPv4+" in "+b.SubnetCIDR)
	}
	if b.IPv6 != "" {
		addresses = append(addresses, b.IPv6+" in "+b.SubnetV6CIDR)
	}
	return strings.Join(addresses, " and ")
}

func (f podFacts) givenAddress(annotation string) finding {
	if _, wellFormed := vpc.ParseAddress(annotation); !wellFormed {
		return malformed(vpc.IPv4Address, annotation)
	}
	return f.withStartupHint(f.onWindows(finding{state: "It was given address " + annotation}))
}

func (f podFacts) onWindows(found finding) finding {
	if slices.ContainsFunc(f.verdicts, matches) {
		return found.because("Policies do not apply on Windows, so it has the node's security groups")
	}
	return found
}

// withStartupHint adds the latest warning from another component to the finding
// of a pod that is still Pending although Berth has given it all it needs.
func (f podFacts) withStartupHint(found finding) finding {
	if f.pod.Status.Phase != corev1.PodPending {
		return found
	}
	if event, ok := f.latest(func(e corev1.Event) bool {
		return e.Type == corev1.EventTypeWarning && e.Source.Component != vpc.ControllerName
	}); ok {
		found = found.because("Its latest warning from elsewhere is " + event.Reason + ": " + event.Message)
	}
	return found.remedy(fmt.Sprintf("Berth's part is done; if the pod does not start, see kubectl describe pod -n %s %s", f.pod.Namespace, f.pod.Name))
}

func (f podFacts) latest(wanted func(corev1.Event) bool) (corev1.Event, bool) {
	for _, event := range slices.Backward(f.events) {
		if wanted(event) {
			return event, true
		}
	}
	return corev1.Event{}, false
}

// withoutAddress diagnoses a Windows pod that requests no address, because the
// webhook did not add the request.
func (f podFacts) withoutAddress() finding {
	if f.pod.Status.Phase != corev1.PodPending {
		return f.onWindows(finding{state: "It runs on Windows with an address that is not from Berth"})
	}
	found := finding{state: "It will get no address from Berth, because it has not asked for one"}
	if o, off := f.ipamOff(); off {
		return found.because("Nothing asked for it, as " + o.cause).remedy(o.remedy + "; then " + recreate)
	}
	if vpc.KindOf(f.pod) != vpc.WindowsPod {
		return found.because("It is on a Windows node, but nothing in its spec says that it is a Windows pod").
			remedy("set the node selector kubernetes.io/os to windows, or to linux if it does not belong there, and " + recreate)
	}
	return found.because("It was admitted while the webhook was down or Windows IPAM was off").
		remedy("check the webhook with berth doctor, and " + recreate)
}

func matches(v sgpolicy.Verdict) bool { return v.Matches }
