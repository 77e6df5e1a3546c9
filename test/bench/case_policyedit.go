package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/internal/sandbox/kubelet"
	"github.com/berth-k8s/berth/internal/sleep"
)

var (
	editTime          = &row{label: "Edit to the last running pod's ENI changed", unit: seconds}
	editChanges       = &row{label: "Calls that change groups, a running pod"}
	editCalls         = &row{label: "All EC2 calls a running pod, with new pods'"}
	editThrottled     = &row{label: "Throttled calls", mustBeZero: true}
	editMedian        = &row{label: "New pods' wait meanwhile, p50", unit: seconds}
	editLongest       = &row{label: "New pods' wait meanwhile, longest", unit: seconds}
	editMedianBefore  = &row{label: "New pods' wait before the edit, p50", unit: seconds}
	editLongestBefore = &row{label: "New pods' wait before the edit, longest", unit: seconds}

	// Upstream does not change a running pod's groups.
	policyEditCase = &benchCase{name: "policy-edit", participants: berthAlone, run: editPolicy, rows: []*row{
		editTime, editChanges, editCalls, editThrottled, editMedian, editLongest, editMedianBefore, editLongestBefore,
	}}
)

const (
	arrivalGap = 2 * time.Second
	// arrivalsBefore is how many pods show what a wait is with no edit.
	arrivalsBefore = 10
)

// editPolicy swaps one group of the policy of 1,000 running pods, five to a node, while new pods keep arriving.
func editPolicy(ctx context.Context, l *testbed) error {
	nodes, err := l.addBusyNodes(ctx, max(l.options.editPods/5, 2*arrivalsBefore), l.options.editPods)
	if err != nil {
		return err
	}
	if _, err := l.start(ctx, berth); err != nil {
		return err
	}
	if err := l.refill(ctx); err != nil {
		return err
	}
	before, err := l.arrive(ctx, "before", nodes[:arrivalsBefore], func(made int) bool { return made == arrivalsBefore })
	if err != nil {
		return err
	}
	l.record(editMedianBefore, before.percentile(50))
	l.record(editLongestBefore, before.percentile(100))
	if err := l.refill(ctx); err != nil {
		return err
	}

	edit, err := l.newEdit(ctx, l.VPC.Groups[1:3])
	if err != nil {
		return err
	}
	running, firstCall, began := float64(len(edit.outdated)), l.AWS.Count().Calls, time.Now()
	policy := &v1beta1.SecurityGroupPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: securedApp}}
	patch := fmt.Appendf(nil, `{"spec":{"securityGroups":{"groupIds":[%q,%q]}}}`, edit.groups[0], edit.groups[1])
	if err := l.Client.Patch(ctx, policy, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("edit the policy: %w", err)
	}
	during, err := l.arrive(ctx, "during", nodes[arrivalsBefore:], func(int) bool { return edit.followed(l.AWS) })
	if err != nil {
		return err
	}
	l.record(editTime, edit.lastChange.Sub(began).Seconds())
	l.record(editMedian, during.percentile(50))
	l.record(editLongest, during.percentile(100))
	if err := l.awaitQuiet(ctx); err != nil {
		return err
	}
	var changes, throttled float64
	calls := l.AWS.Calls(firstCall)
	for _, call := range calls {
		if call.Action == "ModifyNetworkInterfaceAttribute" && call.Params.Has("SecurityGroupId.1") {
			changes++
		}
		if call.Throttled {
			throttled++
		}
	}
	l.record(editChanges, changes/running)
	l.record(editCalls, float64(len(calls))/running)
	l.record(editThrottled, throttled)
	return nil
}

// arrive creates pods at a steady pace until enough returns true, and waits for
// them to run. It binds them to the nodes in turn, because a node that has just
// had a pod may have a spare ENI, which would shorten the wait.
func (l *testbed) arrive(ctx context.Context, stem string, nodes []sandbox.Node, enough func(made int) bool) (timings, error) {
	var names []string
	for len(names) == 0 || !enough(len(names)) {
		name := fmt.Sprintf("%s-%d", stem, len(names))
		names = append(names, name)
		if err := l.create(ctx, spreadOver(nodes, names, securedPod), name); err != nil {
			return nil, err
		}
		if err := errors.Join(l.crash(), sleep.For(ctx, arrivalGap)); err != nil {
			return nil, err
		}
	}
	return l.awaitRunning(ctx, names...)
}

// groupEdit follows, in EC2's own history, the ENIs of the pods that were running before an edit.
type groupEdit struct {
	groups     []string
	outdated   map[string]bool
	position   int
	lastChange time.Time
}

func (l *testbed) newEdit(ctx context.Context, groups []string) (*groupEdit, error) {
	pods, err := l.Clientset.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	edit := &groupEdit{groups: groups, outdated: map[string]bool{}, position: len(l.AWS.Changes(0))}
	for _, pod := range pods.Items {
		branch, err := kubelet.ParseBranch(pod.Annotations[sandbox.PodENI])
		if err != nil {
			return nil, fmt.Errorf("pod %s: %w", pod.Name, err)
		}
		edit.outdated[branch.ID] = true
	}
	return edit, nil
}

// followed reads EC2's new changes, and reports whether every ENI now has the
// new groups.
func (e *groupEdit) followed(sim *awssim.Sim) bool {
	for _, change := range sim.Changes(e.position) {
		e.position++
		if e.outdated[change.ID] && change.After != nil && slices.Equal(slices.Sorted(slices.Values(change.After.Groups)), e.groups) {
			delete(e.outdated, change.ID)
			e.lastChange = change.Time
		}
	}
	return len(e.outdated) == 0
}
