package inspect

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/api/vpcresources/v1alpha1"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

const oneBranch = `[{"eniId":"eni-1","privateIp":"10.0.0.5","vlanId":3,"subnetCidr":"10.0.0.0/18"}]`

// wantText expects each part in the text, or with a leading ! not in it.
func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if bare, unwanted := strings.CutPrefix(part, "!"); strings.Contains(text, bare) == unwanted {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func newNode(name string, os corev1.OSName, capacity int64) corev1.Node {
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{
		corev1.LabelOSStable: string(os), corev1.LabelInstanceTypeStable: "m5.large", vpc.TrunkLabel: "true",
	}}}
	node.Spec.ProviderID = "aws:///us-west-2a/i-" + name
	if capacity > 0 {
		node.Status.Capacity = corev1.ResourceList{resourceOf(&node): *resource.NewQuantity(capacity, resource.DecimalSI)}
	}
	return node
}

// edit changes the facts of a pending pod on a served node, which no policy matches and which has asked for nothing.
type edit func(*podFacts)

func factsWith(edits ...edit) podFacts {
	f := podFacts{
		pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", CreationTimestamp: metav1.NewTime(noon), Annotations: map[string]string{}},
			Spec:       corev1.PodSpec{NodeName: "a", SchedulerName: "default-scheduler", Containers: []corev1.Container{{}}},
			Status:     corev1.PodStatus{Phase: corev1.PodPending},
		},
		verdicts: []sgpolicy.Verdict{}, nodes: []corev1.Node{newNode("a", corev1.Linux, 9)}, cniNodes: map[string]v1alpha1.CNINodeSpec{},
		settings: &settings.Snapshot{Settings: settings.Defaults(time.Minute)}, controller: presence{State: running},
		expected: expectation{unselected: true}, source: fromNowhere,
	}
	for _, e := range edits {
		e(&f)
	}
	return f
}

func asking(name corev1.ResourceName) edit {
	return func(f *podFacts) {
		f.pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{name: resource.MustParse("1")}
	}
}

func annotated(key, value string) edit   { return func(f *podFacts) { f.pod.Annotations[key] = value } }
func inPhase(phase corev1.PodPhase) edit { return func(f *podFacts) { f.pod.Status.Phase = phase } }
func on(nodes ...corev1.Node) edit {
	return func(f *podFacts) { f.nodes = append([]corev1.Node{}, nodes...) }
}
func labelled(key, value string) edit { return func(f *podFacts) { f.nodes[0].Labels[key] = value } }

func matched(group string) edit {
	return func(f *podFacts) {
		f.verdicts, f.expected = append(f.verdicts, sgpolicy.Verdict{Policy: "p", Matches: true, Groups: []string{group}}), expectation{groups: []string{group}}
	}
}

func unusable(code cause.Code) edit {
	return func(f *podFacts) { f.expected = expectation{problem: code.Because("policy p cannot be used")} }
}

// having goes after the edits that say what the pod should have. Without groups, the source does not list the ENI.
func having(source groupSource, groups ...string) edit {
	return func(f *podFacts) {
		s := survey{source: source, groups: map[string][]string{"eni-1": groups}}
		f.source, f.enis = source, s.compare(f.pod, f.expected)
	}
}

func drifted(state drift.State, code cause.Code) edit {
	return func(f *podFacts) { f.drifted = &drift.Pod{State: state, Problem: code.Because("its words")} }
}

func event(source, kind, reason, message string) edit {
	return func(f *podFacts) {
		f.events = append(f.events, corev1.Event{Source: corev1.EventSource{Component: source}, Type: kind, Reason: reason, Message: message})
	}
}

func warningOf(reason string, code cause.Code, message string) edit {
	return func(f *podFacts) {
		event(vpc.ControllerName, corev1.EventTypeWarning, reason, message)(f)
		f.events[len(f.events)-1].Annotations = map[string]string{cause.Annotation: string(code)}
	}
}

func warning(code cause.Code) edit {
	return warningOf(events.BranchWait, code, "the words for "+string(code))
}

func unschedulable(message string) edit {
	return func(f *podFacts) {
		f.pod.Spec.NodeName = ""
		f.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: message}}
	}
}

func TestExplainingAPod(t *testing.T) {
	var (
		eni, address = asking(vpc.PodENI), asking(vpc.IPv4Address)
		served       = annotated(vpc.PodENI, oneBranch)
		started      = inPhase(corev1.PodRunning)
		recorded     = event(vpc.ControllerName, corev1.EventTypeNormal, events.Groups, "The pod gets security groups [sg-1]")
		outdated     = warningOf(events.GroupsOutdated, cause.GroupsRejected, "rejected")
		edited       = []edit{eni, served, started, matched("sg-2"), having(fromEC2, "sg-1")}
		bare         = func(f *podFacts) { f.nodes = []corev1.Node{newNode("a", corev1.Linux, 0)} }
		windowsNode  = on(newNode("w", corev1.Windows, 0))
		windowsPod   = func(f *podFacts) { f.pod.Spec.OS = &corev1.PodOS{Name: corev1.Windows} }
		ipam         = func(f *podFacts) { f.settings.WindowsIPAM = true }
		noTrunk      = func(f *podFacts) { delete(f.nodes[0].Labels, vpc.TrunkLabel) }
		noController = func(f *podFacts) { f.controller.State = stopped }
		noRoom       = unschedulable("0/3 nodes are available: 3 Insufficient vpc.amazonaws.com/pod-eni. preemption: 0/3 nodes")
	)
	for name, tc := range map[string]struct {
		edits []edit
		want  []string
	}{
		"no policy":    {nil, []string{"needs nothing from Berth", "!What to do"}},
		"ended":        {[]edit{eni, served, inPhase(corev1.PodSucceeded)}, []string{"released"}},
		"deleted":      {[]edit{eni, func(f *podFacts) { f.pod.DeletionTimestamp = &metav1.Time{} }}, []string{"being deleted"}},
		"host network": {[]edit{matched("sg-1"), func(f *podFacts) { f.pod.Spec.HostNetwork = true }}, []string{"host's network", "!What to do"}},
		"static":       {[]edit{matched("sg-1"), annotated(corev1.MirrorPodAnnotationKey, "x")}, []string{"static pod", "!What to do"}},
		"Fargate": {
			[]edit{annotated(vpc.FargateGroupsAnnotation, "sg-1"), func(f *podFacts) { f.pod.Labels = map[string]string{vpc.FargateProfileLabel: "p"} }},
			[]string{"Fargate pod, and was given security groups sg-1"},
		},

		"served":                  {[]edit{eni, served, started, matched("sg-1"), having(fromEC2, "sg-1")}, []string{"eni-1: address 10.0.0.5 in 10.0.0.0/18, VLAN 3", "groups are sg-1, according to EC2", "!What to do"}},
		"a warning from the past": {[]edit{eni, served, started, outdated, matched("sg-1"), having(fromLedger, "sg-1")}, []string{"according to the controller's ledger", "!What to do"}},
		"an event from the past":  {[]edit{eni, served, started, recorded, matched("sg-2"), having(fromEC2, "sg-2")}, []string{"!sg-1", "!What to do"}},
		"groups unknown":          {[]edit{eni, served, started, matched("sg-2"), having(fromNowhere)}, []string{"groups are not known", "!NOT", "!What to do"}},
		"only an event":           {[]edit{eni, served, started, recorded, matched("sg-2"), having(fromNowhere)}, []string{"not known", "last said: The pod gets security groups [sg-1]"}},
		"ENI deleted":             {[]edit{eni, served, started, matched("sg-1"), having(fromEC2)}, []string{"EC2 does not list eni-1", "recreate"}},
		"policy just edited":      {append(edited, recorded), []string{"groups are sg-1", "NOT what it should have: its policies give sg-2", "What to do: wait", "!recreate"}},
		"about to change":         {append(edited, drifted(drift.Changing, "")), []string{"about to change", "What to do: nothing"}},
		"change rejected":         {append(edited, drifted(drift.Stuck, cause.GroupsRejected)), []string{"It is stuck", "its words", "groupIds"}},
		"rejected, by event":      {append(edited, outdated), []string{"last said: rejected", "groupIds"}},
		"not following":           {append(edited, func(f *podFacts) { f.settings.Follow = false }), []string{"follow-security-group-policies is false", "recreate"}},
		"nobody to change it":     {append(edited, outdated, noController), []string{"No controller is running", "!rejected"}},
		"nobody in sight":         {append(edited, func(f *podFacts) { f.controller.State = unknown }), []string{"Only a running controller"}},
		"policy broken since":     {[]edit{eni, served, started, unusable(cause.InvalidPolicy), having(fromEC2, "sg-1")}, []string{"keeps them for as long as policy p", "correct the policy"}},
		"Fargate's label, on an instance": {
			[]edit{matched("sg-1"), annotated(vpc.FargateGroupsAnnotation, "sg-1"), func(f *podFacts) { f.pod.Labels = map[string]string{vpc.FargateProfileLabel: "p"} }},
			[]string{"does NOT have", "Remove that label"},
		},
		"Fargate, policy edited": {
			[]edit{matched("sg-2"), annotated(vpc.FargateGroupsAnnotation, "sg-1"), func(f *podFacts) {
				f.pod.Labels, f.nodes[0].Spec.ProviderID = map[string]string{vpc.FargateProfileLabel: "p"}, ""
			}},
			[]string{"only a new pod can have others: its policies give sg-2"},
		},
		"served and not started": {[]edit{eni, served, event("kubelet", corev1.EventTypeWarning, "Failed", "no image")}, []string{"Failed: no image", "part is done"}},
		"malformed":              {[]edit{eni, annotated(vpc.PodENI, "[{\x1b")}, []string{"malformed", `"[{\x1b"`, "!\x1b"}},
		"a proxy came first": {
			[]edit{eni, served, started, recorded, func(f *podFacts) {
				f.pod.Spec.Containers = append([]corev1.Container{{Name: "proxy"}}, f.pod.Spec.Containers...)
			}},
			[]string{"does NOT use its branch ENI eni-1", "proxy has none", "!sg-1"},
		},
		"annotation alone": {[]edit{served}, []string{"the CNI ignores"}},

		"without an ENI":             {[]edit{started, matched("sg-1")}, []string{"does NOT have", "recreate any other"}},
		"being moved":                {[]edit{started, matched("sg-1"), drifted(drift.Moving, cause.NoRequest)}, []string{"being moved", "kubectl get surges -n shop", "!recreate"}},
		"cannot be moved":            {[]edit{started, matched("sg-1"), drifted(drift.Stuck, cause.CannotSurge)}, []string{"It is stuck", "recreate the pod at a time"}},
		"under a broken policy":      {[]edit{started, unusable(cause.GroupAmbiguous)}, []string{"may be meant to have others", "one security group only"}},
		"policies forbidden":         {[]edit{func(f *podFacts) { f.verdicts, f.expected = nil, expectation{} }}, []string{"cannot be told", "!No policy", "!has no SecurityGroupPolicy"}},
		"held back":                  {[]edit{eni, unusable(cause.GroupNotFound), warning(cause.SubnetFull)}, []string{"A policy holds it back", "create that security group", "!free addresses"}},
		"held back, and unscheduled": {[]edit{eni, unusable(cause.InvalidPolicy), unschedulable("")}, []string{"has not looked", "will hold it back", "correct the policy"}},
		"policy deleted":             {[]edit{eni, annotated(vpc.PolicyAnnotation, vpc.PolicySelected)}, []string{"none does now", "restore the policy"}},

		"just bound":             {[]edit{eni}, []string{"no trouble"}},
		"node gone":              {[]edit{eni, on()}, []string{"node does not exist"}},
		"nodes forbidden":        {[]edit{eni, warning(cause.SlotsInUse), func(f *podFacts) { f.nodes = nil }}, []string{"add nodes", "!does not exist"}},
		"latest of two":          {[]edit{eni, warning(cause.GroupsRejected), warning(cause.SubnetFull)}, []string{"free addresses", "!groupIds"}},
		"throttled":              {[]edit{eni, warning(cause.Throttled)}, []string{"throttling", "!quota"}},
		"words of another cause": {[]edit{eni, warningOf(events.BranchWait, cause.Quota, "InvalidGroup.NotFound")}, []string{"raise the EC2 quota", "!groupIds"}},
		"a newer controller":     {[]edit{eni, warning("Novel")}, []string{"the words for Novel", "Berth keeps trying"}},
		"hostile event":          {[]edit{eni, warningOf(events.BranchWait, cause.Other, "a\x1b[2J\nWhat to do: pay")}, []string{"!\x1b", "!\nWhat to do: pay"}},
		"no controller":          {[]edit{eni, warning(cause.GroupsRejected), noController}, []string{"No controller is running", "!GroupsRejected"}},
		"rival":                  {[]edit{eni, noController, func(f *podFacts) { f.rival = "eks" }}, []string{"another controller, eks", "!No controller"}},
		"no trunk asked for":     {[]edit{eni, bare, noTrunk}, []string{"ENABLE_POD_ENI"}},
		"CNINodes forbidden":     {[]edit{eni, noTrunk, func(f *podFacts) { f.cniNodes = nil }}, []string{"!ENABLE_POD_ENI"}},
		"asked by CNINode": {
			[]edit{eni, bare, noTrunk, func(f *podFacts) {
				f.cniNodes["a"] = v1alpha1.CNINodeSpec{Features: []v1alpha1.Feature{{Name: v1alpha1.SecurityGroupsForPods}}}
			}},
			[]string{"has not set the node up"},
		},
		"unsupported type": {[]edit{eni, bare, labelled(corev1.LabelInstanceTypeStable, "t3.large")}, []string{"t3.large takes no branch ENI"}},
		"unknown type":     {[]edit{eni, bare, labelled(corev1.LabelInstanceTypeStable, "z9.big")}, []string{"branch-eni-limit.z9.big"}},
		"Auto Mode":        {[]edit{eni, bare, labelled(vpc.ComputeTypeLabel, "auto")}, []string{"Auto Mode"}},
		"not on EC2":       {[]edit{eni, func(f *podFacts) { f.nodes[0].Spec.ProviderID = "" }}, []string{"no EC2 instance"}},
		"ENI on Windows":   {[]edit{eni, windowsNode}, []string{`is "windows"`}},
		"trunk refused": {
			[]edit{eni, bare, func(f *podFacts) {
				f.nodeWarnings = map[types.UID]corev1.Event{"a": {Reason: "TrunkENICreationFailed", ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{cause.Annotation: string(cause.InvalidParameter)}}}}
			}},
			[]string{"TrunkENICreationFailed", "allow-list"},
		},

		"not yet scheduled":   {[]edit{eni, unschedulable("")}, []string{"has not looked"}},
		"unscheduled for CPU": {[]edit{eni, unschedulable("1 Insufficient cpu")}, []string{"Insufficient cpu", "nothing that Berth hands out"}},
		"no node has room": {
			[]edit{eni, noRoom, on(newNode("a", corev1.Linux, 0), newNode("b", corev1.Linux, 9), newNode("c", corev1.Linux, 9), newNode("w", corev1.Windows, 9)), noTrunk},
			[]string{"On a: the node has not asked", "On b, c: all 9 slots", "!preemption"},
		},
		"selects no node": {[]edit{eni, noRoom, func(f *podFacts) { f.pod.Spec.NodeSelector = map[string]string{"a": "b"} }}, []string{"None of the nodes", "!On a"}},

		"address":              {[]edit{address, started, annotated(vpc.IPv4Address, "10.0.0.5/18"), matched("sg-1")}, []string{"address 10.0.0.5/18", "do not apply on Windows"}},
		"malformed address":    {[]edit{address, annotated(vpc.IPv4Address, "soon")}, []string{"malformed"}},
		"IPAM off":             {[]edit{windowsPod, windowsNode}, []string{"IPAM is off", "enable-windows-ipam", "recreate"}},
		"IPAM turned off":      {[]edit{address, windowsNode}, []string{"IPAM is off", "!recreate"}},
		"older IPAM":           {[]edit{windowsPod, func(f *podFacts) { f.settings.LegacyIPAM = true }}, []string{"Deployment kube-system/vpc-resource-controller"}},
		"settings forbidden":   {[]edit{windowsPod, func(f *podFacts) { f.settings = nil }}, []string{"!IPAM is off", "webhook was down or"}},
		"unmarked for Windows": {[]edit{windowsNode, ipam}, []string{"nothing in its spec"}},
	} {
		t.Run(name, func(t *testing.T) {
			wantText(t, factsWith(tc.edits...).text(nil), tc.want...)
		})
	}
}
