package interruptions_test

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/test/internal/harness"
)

var signalTests = map[string]func(c *harness.Cluster, crash func()){
	"a Spot warning in a full group":  spotWarning,
	"a Spot warning with rebalancing": spotWarningWithRebalancing,
	"a scale-in":                      scaleIn,
	"a scheduled event far off":       scheduledEventFarOff,
	"a scheduled event that is near":  scheduledEventNear,
	"a failed status check":           failedStatusCheck,
	"a rebalance recommendation":      rebalanceRecommendation,
	"a warning in mid-replacement":    warningAboutTheOldNode,
}

func spotWarning(c *harness.Cluster, crash func()) {
	g := c.NewSpotGroup(1)
	c.Must(c.AWS.EditScalingGroup(g.Name, func(g *awssim.ScalingGroup) { g.MaxSize = 1 }))
	s := newService(c, g)
	deadline := warn(c, s.node, 0)
	nr := noticeOf(c, s.node, v1alpha1.CauseSpotWarning)
	c.Expect("the deadline", harness.That(nr.Spec.Interruption.Deadline.Sub(deadline).Abs() <= time.Second, "it is %s, not %s", nr.Spec.Interruption.Deadline, deadline))
	s.standInWaits()
	crash()
	s.moves()
	c.WaitForPhase(nr, v1alpha1.PhaseDraining, "the node is drained")
	take(c, s.node)
	c.WaitForPhase(nr, v1alpha1.PhaseSucceeded, "drained for a SpotWarning")
	endsWith(c, g, s.node, 1, 1)
	noticeOf(c, s.node, v1alpha1.CauseSpotWarning)
}

func spotWarningWithRebalancing(c *harness.Cluster, crash func()) {
	g := c.NewSpotGroup(1)
	c.Must(c.AWS.EditScalingGroup(g.Name, func(g *awssim.ScalingGroup) { g.CapacityRebalance = true }))
	s := newService(c, g)
	warn(c, s.node, 0)
	s.standInWaits()
	crash()
	s.moves()
	// The group's hook may hold the instance by now, or Berth may have protected it first.
	take(c, s.node)
	c.WaitForPhase(noticeOf(c, s.node, v1alpha1.CauseSpotWarning), v1alpha1.PhaseSucceeded)
	endsWith(c, g, s.node, 1, 1)
}

func scaleIn(c *harness.Cluster, crash func()) {
	s := newService(c, c.NewGroup(2))
	c.Must(c.AWS.ScaleIn(s.node.Instance.ID))
	s.standInWaits()
	c.Eventually("there has been a heartbeat", func() error {
		return harness.That(slices.ContainsFunc(c.AWS.Calls(0), func(call awssim.Call) bool {
			return call.Action == "RecordLifecycleActionHeartbeat" && call.Params.Get("InstanceId") == s.node.Instance.ID
		}), "there has been none")
	})
	crash()
	s.moves()
	c.WaitForPhase(noticeOf(c, s.node, v1alpha1.CauseTerminationHook), v1alpha1.PhaseSucceeded, "drained for a TerminationHook")
	endsWith(c, s.group, s.node, 1, 0)
}

func schedule(c *harness.Cluster, s *service, in time.Duration) (event string, _ *v1alpha1.NodeReplacement) {
	c.T.Helper()
	event, err := c.AWS.ScheduleEvent(s.node.Instance.ID, awssim.InstanceRetirement, time.Now().Add(in))
	c.Must(err)
	return event, noticeOf(c, s.node, v1alpha1.CauseScheduledEvent)
}

// pausedPolicy selects a group's nodes, and would replace none of them for a year.
func pausedPolicy(c *harness.Cluster, g *harness.Group) *v1alpha1.ReplacementPolicy {
	c.T.Helper()
	policy := &v1alpha1.ReplacementPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: c.Namespace, Annotations: map[string]string{v1alpha1.PausedAnnotation: "true"}},
		Spec: v1alpha1.ReplacementPolicySpec{
			NodeSelector: metav1.LabelSelector{MatchLabels: g.Labels()}, MaxAge: &v1alpha1.Duration{Duration: 365 * 24 * time.Hour},
			ReplacementOptions: v1alpha1.ReplacementOptions{ScratchVolumes: []string{"cache"}},
		},
	}
	c.Create(policy)
	return policy
}

func scheduledEventFarOff(c *harness.Cluster, crash func()) {
	s := newService(c, c.NewGroup(1), withCache)
	c.Patch(s.pod, `{"metadata":{"annotations":{"berth.dev/do-not-disrupt":"true"}}}`)
	policy := pausedPolicy(c, s.group)
	_, nr := schedule(c, s, 14*24*time.Hour)
	c.WaitForBlocker(nr, "DoNotDisrupt", s.pod.Name)
	c.Patch(s.pod, `{"metadata":{"annotations":null}}`)
	c.WaitForPhase(nr, v1alpha1.PhasePending, "policy "+policy.Name, "it is forced from")
	c.Expect("the node and its group so far", harness.That(len(s.group.Launches()) == 0 && len(c.NodeObject(s.node).Spec.Taints) == 0, "they have been changed"))
	c.Patch(policy, `{"metadata":{"annotations":null}}`)
	s.standInWaits()
	crash()
	s.moves()
	c.WaitForPhase(nr, v1alpha1.PhaseSucceeded, "replaced by")
	endsWith(c, s.group, s.node, 1, 1)
}

func scheduledEventNear(c *harness.Cluster, crash func()) {
	s := newService(c, c.NewGroup(1), withCache)
	c.Patch(nodeNamed(s.node.Name), `{"metadata":{"annotations":{"berth.dev/do-not-disrupt":"true"}}}`)
	_, nr := schedule(c, s, 30*time.Minute)
	s.standInWaits()
	crash()
	s.moves()
	c.WaitForPhase(nr, v1alpha1.PhaseSucceeded, "drained for a ScheduledEvent, and replaced by")
	endsWith(c, s.group, s.node, 1, 1)
}

func failedStatusCheck(c *harness.Cluster, crash func()) {
	s := newService(c, c.NewGroup(1))
	c.Must(c.AWS.FailStatusCheck(s.node.Instance.ID, awssim.Impairment{Age: time.Minute, UnhealthyIn: time.Hour}))
	s.standInWaits()
	crash()
	s.moves()
	c.WaitForPhase(noticeOf(c, s.node, v1alpha1.CauseStatusCheck), v1alpha1.PhaseSucceeded, "replaced by")
	endsWith(c, s.group, s.node, 1, 1)
}

func rebalanceRecommendation(c *harness.Cluster, crash func()) {
	s := newService(c, c.NewSpotGroup(1))
	c.Must(c.AWS.RecommendRebalance(s.node.Instance.ID))
	s.standInWaits()
	crash()
	s.moves()
	c.WaitForPhase(noticeOf(c, s.node, v1alpha1.CauseRebalanceRecommendation), v1alpha1.PhaseSucceeded, "replaced by")
	endsWith(c, s.group, s.node, 1, 1)
}

func warningAboutTheOldNode(c *harness.Cluster, crash func()) {
	s := newService(c, c.NewSpotGroup(1))
	nr := c.Replace(s.node)
	s.standInWaits()
	warn(c, s.node, 0)
	notice := noticeOf(c, s.node, v1alpha1.CauseSpotWarning)
	c.WaitForPhase(notice, v1alpha1.PhasePending, nr.Name+" is draining the node")
	c.WaitForPhase(nr, v1alpha1.PhaseDraining, "SpotWarning with the deadline")
	crash()
	s.moves()
	c.WaitForPhase(nr, v1alpha1.PhaseSucceeded, "drained for a SpotWarning, and replaced by")
	c.WaitForPhase(notice, v1alpha1.PhaseSucceeded)
	endsWith(c, s.group, s.node, 1, 1)
}
