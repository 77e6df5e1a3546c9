package interruption_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

const (
	hooked    = v1alpha1.CauseTerminationHook
	scheduled = v1alpha1.CauseScheduledEvent
	impaired  = v1alpha1.CauseStatusCheck
	week      = 7 * 24 * time.Hour
)

func (r *rig) waits(id string) bool {
	g, _ := r.sim.ScalingGroup(workers)
	return slices.ContainsFunc(g.Members, func(m awssim.Member) bool { return m.InstanceID == id && m.State == "Terminating:Wait" })
}

func TestAPollOfAThousandNodesTakesFourCalls(t *testing.T) {
	run(t, func(r *rig) {
		for g := range 10 {
			r.addGroup(fmt.Sprint("group-", g), berthHook)
			for range 100 {
				r.join(r.member(fmt.Sprint("group-", g)))
			}
		}
		r.startPolling()
		time.Sleep(poll / 2)
		// A node that joins a known group costs nothing.
		r.join(r.member("group-0"))
		before := r.sim.Count().Calls
		time.Sleep(2 * poll)
		equal(t, "calls in two polls", r.sim.Count().Calls-before, 8)
	})
}

func TestAScheduledEventIsFollowedWhileItsReplacementIsPending(t *testing.T) {
	run(t, func(r *rig) {
		id, other, at := r.worker(), r.member(workers), time.Now().Add(week)
		check(r.sim.EndEvent(id, must(r.sim.ScheduleEvent(id, awssim.InstanceRetirement, at.Add(-time.Hour))), awssim.Completed))
		must(r.sim.ScheduleEvent(other, awssim.InstanceRetirement, at))
		r.startPolling()
		r.want()
		event := must(r.sim.ScheduleEvent(id, awssim.InstanceRetirement, at))
		time.Sleep(poll)
		r.want(given{scheduled, id, at})

		r.advance(v1alpha1.PhasePending, "")
		check(r.sim.RescheduleEvent(id, event, at.Add(week)))
		r.start()
		r.want(given{scheduled, id, at.Add(week)})

		r.advance(v1alpha1.PhaseDraining, "")
		check(r.sim.EndEvent(id, event, awssim.Canceled))
		time.Sleep(3 * poll)
		r.want(given{scheduled, id, at.Add(week)})
	})
}

func TestAFailedOrStaleReadWithdrawsNothing(t *testing.T) {
	run(t, func(r *rig) {
		id, at := r.worker(), time.Now().Add(week)
		time.Sleep(time.Hour)
		must(r.sim.ScheduleEvent(id, awssim.InstanceRetirement, at))
		r.startPolling()
		allow := r.sim.Deny(accessKey, "ec2:DescribeInstanceStatus")
		time.Sleep(3 * poll)
		equal(t, "failing", metric(sourceFailing, "status"), 1)
		allow()
		r.sim.Configure(func(o *awssim.Options) { o.StaleReads = 10 * time.Minute })
		time.Sleep(poll)
		equal(t, "failing", metric(sourceFailing, "status"), 0)
		r.want(given{scheduled, id, at})
	})
}

func TestAFailedStatusCheckMustLastAndFewAreReplacedAtOnce(t *testing.T) {
	run(t, func(r *rig) {
		ids := []string{r.join(r.spot()), r.join(r.spot()), r.join(r.spot())}
		slices.Sort(ids)
		r.startPolling()
		check(r.sim.FailStatusCheck(ids[0], awssim.Impairment{Check: awssim.EBSStatus}))
		check(r.sim.FailStatusCheck(ids[1], awssim.Impairment{Check: awssim.InstanceStatus}))
		check(r.sim.FailStatusCheck(ids[2], awssim.Impairment{Check: awssim.SystemStatus}))
		time.Sleep(r.config.StatusCheckWait - time.Second)
		r.want()
		time.Sleep(2 * poll)
		r.want(given{Cause: impaired, Instance: ids[1]})

		check(r.sim.PassStatusChecks(ids[1]))
		time.Sleep(2*poll + moment)
		// The state machine lets a deleted one go.
		var deleted v1alpha1.NodeReplacementList
		check(r.api.List(t.Context(), &deleted))
		r.want()
		deleted.Items[0].Finalizers = nil
		check(r.api.Update(t.Context(), &deleted.Items[0]))
		time.Sleep(poll)
		r.want(given{Cause: impaired, Instance: ids[2]})
	})
}

func TestAWaitingInstanceIsRecordedAgainForAsLongAsBerthsHookHoldsIt(t *testing.T) {
	run(t, func(r *rig) {
		r.setHooks(berthHook, awssim.Hook{Name: "backup", Transition: awssim.Terminating})
		id := r.worker()
		check(r.sim.ScaleIn(id))
		time.Sleep(moment)
		first := given{hooked, id, time.Now().Add(r.config.HookTimeout)}
		r.startPolling()
		time.Sleep(2 * poll)
		r.want(first)

		nr := r.replacements()[0]
		nr.Finalizers = nil
		check(r.api.Update(t.Context(), &nr))
		check(r.api.Delete(t.Context(), &nr))
		time.Sleep(poll)
		r.want(given{Cause: hooked, Instance: id})
		first.Deadline = r.replacements()[0].Spec.Interruption.Deadline.Time

		r.advance(v1alpha1.PhaseFailed, "")
		time.Sleep(2*poll + moment)
		r.want(first, first)

		check(r.sim.CompleteAction(id, berthHook.Name, awssim.Continue))
		r.advance(v1alpha1.PhaseSucceeded, "")
		time.Sleep(10 * poll)
		equal(t, "held by the other hook", r.waits(id), true)
		r.want(first, first)
	})
}

func TestOnlyBerthsOwnTerminationsAreLeftToTheStateMachine(t *testing.T) {
	for _, tc := range []struct {
		phase    v1alpha1.ReplacementPhase
		old, new bool
	}{
		{v1alpha1.PhaseDraining, true, true},
		{v1alpha1.PhaseTerminating, false, true},
		{v1alpha1.PhaseRollingBack, true, false},
	} {
		t.Run(string(tc.phase), func(t *testing.T) {
			run(t, func(r *rig) {
				old, launched := r.worker(), r.worker()
				r.replacing(old, tc.phase, launched)
				r.start()
				var want []given
				for id, recorded := range map[string]bool{old: tc.old, launched: tc.new} {
					if check(r.sim.ScaleIn(id)); recorded {
						want = append(want, given{Cause: hooked, Instance: id})
					}
				}
				time.Sleep(2 * poll)
				r.want(want...)
			})
		})
	}
}

func TestTheHookIsCompletedOnlyForAnInstanceOfThisClusterThatHasNoNode(t *testing.T) {
	run(t, func(r *rig) {
		r.addGroup("another cluster", berthHook)
		r.addGroup("managed", awssim.Hook{Name: "Terminate-LC-Hook", Transition: awssim.Terminating})
		nodeless, late, launched := r.member(workers), r.member(workers), r.member(workers)
		foreign, managed, managedNodeless := r.member("another cluster"), r.join(r.member("managed")), r.member("managed")
		r.replacing(r.worker(), v1alpha1.PhaseRollingBack, launched)
		r.start()
		for _, id := range []string{nodeless, late, launched, foreign, managed, managedNodeless} {
			check(r.sim.ScaleIn(id))
		}
		time.Sleep(2 * poll)
		equal(t, "it waits after one interval", r.waits(nodeless), true)
		r.join(late)
		r.fenced.Store(true)
		time.Sleep(3 * poll)
		equal(t, "it waits while the lease has run out", r.waits(nodeless), true)
		r.fenced.Store(false)
		time.Sleep(2 * poll)
		equal(t, "it waits in the end", r.waits(nodeless), false)
		equal(t, "completions", r.sim.Count("CompleteLifecycleAction").Calls, 1)
		r.want(given{Cause: hooked, Instance: late})
	})
}

func TestANodeThatTheCacheMissesKeepsItsInstance(t *testing.T) {
	run(t, func(r *rig) {
		r.config.Cached = r.newAPIServer()
		known, missed := r.worker(), r.worker()
		check(r.config.Cached.(client.Client).Create(t.Context(), nodeOf(known)))
		check(r.sim.ScaleIn(missed))
		r.startPolling()
		time.Sleep(5 * poll)
		equal(t, "it waits", r.waits(missed), true)
	})
}

func TestFinishedReplacementsArePrunedOnceNoRepeatCanCome(t *testing.T) {
	run(t, func(r *rig) {
		id, at := r.worker(), time.Now().Add(week)
		must(r.sim.ScheduleEvent(id, awssim.InstanceRetirement, at))
		r.config.Poll = 6 * time.Hour
		r.startPolling()
		add := func(name string, labels map[string]string) {
			check(r.api.Create(t.Context(), &v1alpha1.NodeReplacement{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: v1alpha1.NodeReplacementSpec{
				NodeNames: []string{nodeOf(id).Name}, Reason: v1alpha1.ReasonInterruption,
				Interruption: &v1alpha1.Interruption{Cause: v1alpha1.CauseSpotWarning, InstanceID: id},
			}}))
		}
		ours := map[string]string{v1alpha1.InterruptionLabel: "SpotWarning"}
		add("rehearsal", nil)
		r.advance(v1alpha1.PhaseFailed, "")
		for i := range 210 {
			add(fmt.Sprint("spot-", i), ours)
		}
		r.advance(v1alpha1.PhaseSucceeded, "")
		add("running", ours)
		time.Sleep(59 * time.Minute)
		equal(t, "within an hour", len(r.replacements()), 213)
		time.Sleep(20 * time.Minute)
		equal(t, "after an hour", len(r.replacements()), 203)
		time.Sleep(24 * time.Hour)
		left := r.replacements()
		equal(t, "after a day", len(left), 3)
		equal(t, "the phase of the event's replacement", left[0].Status.Phase, v1alpha1.PhaseFailed)
	})
}
