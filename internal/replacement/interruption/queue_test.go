package interruption_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

const messagesTotal, sourceFailing = "berth_interruption_messages_total", "berth_interruption_source_failing"

func event(detailType, account, region string, at time.Time, detail string) string {
	return fmt.Sprintf(`{"version":"0","source":"aws.ec2","detail-type":%q,"account":%q,"region":%q,"time":%q,"detail":{%s}}`,
		detailType, account, region, at.UTC().Format(time.RFC3339), detail)
}

func warning(id, account, region string, at time.Time) string {
	return event("EC2 Spot Instance Interruption Warning", account, region, at, fmt.Sprintf(`"instance-id":%q,"instance-action":"terminate"`, id))
}

func TestSpotWarningsAreRecordedTogetherWhileEC2AndAutoScalingHang(t *testing.T) {
	run(t, func(r *rig) {
		var want []given
		for range 20 {
			want = append(want, given{Cause: v1alpha1.CauseSpotWarning, Instance: r.join(r.spot())})
		}
		// With their duplicates, these are more messages than Berth has in hand at once.
		scaledIn := make([]string, 105)
		for i := range scaledIn {
			scaledIn[i] = r.worker()
		}
		r.start()
		defer r.sim.ClearFaults()
		r.sim.Inject(awssim.Fault{Stall: true, Match: func(c awssim.Call) bool { return strings.HasPrefix(c.Action, "Describe") }})
		for _, id := range scaledIn {
			check(r.sim.ScaleIn(id))
		}
		time.Sleep(moment)
		for i := range want {
			want[i].Deadline = must(r.sim.Warn(want[i].Instance, awssim.Warning{}))
		}
		// One after another, the creates alone would take twenty times apiLatency.
		time.Sleep(5 * apiLatency)
		r.want(want...)
	})
}

func TestAWarningIsRecordedBeforeItIsDeletedAndOnlyOnce(t *testing.T) {
	run(t, func(r *rig) {
		id := r.join(r.spot())
		r.config.Queue = r.queue.URL
		r.start()
		r.apiDown.Store(true)
		deadline := must(r.sim.Warn(id, awssim.Warning{}))
		time.Sleep(moment)
		left := r.sim.Messages(queueName)
		if len(left) == 0 {
			t.Fatal("the warning was deleted, and not recorded")
		}
		r.apiDown.Store(false)
		r.start()
		time.Sleep(moment)
		r.want(given{v1alpha1.CauseSpotWarning, id, deadline})
		equal(t, "finalizers", fmt.Sprint(r.replacements()[0].Finalizers), "[berth.dev/roll-back]")

		r.advance(v1alpha1.PhaseSucceeded, "")
		r.send(left[0].Body)
		r.start()
		time.Sleep(moment)
		r.want(given{v1alpha1.CauseSpotWarning, id, deadline})
		r.wantEmptyQueue()
	})
}

func TestMessagesThatCallForNothingAreCountedAndDeleted(t *testing.T) {
	run(t, func(r *rig) {
		id, spot, account, region := r.worker(), r.join(r.spot()), r.sim.Account(), r.sim.Region()
		check(r.sim.EditQueue(queueName, func(q *awssim.Queue) { q.Duplicates = false }))
		r.start()
		time.Sleep(poll)
		hook := func(name string) string {
			return fmt.Sprintf(`{"Service":"AWS Auto Scaling","Time":%q,"AccountId":%q,"AutoScalingGroupName":%q,"LifecycleHookName":%q,"EC2InstanceId":%q,"LifecycleTransition":%q}`,
				time.Now().Format(time.RFC3339Nano), account, workers, name, id, awssim.Terminating)
		}
		for _, tc := range []struct{ body, result string }{
			{warning(id, "999999999999", region, time.Now()), "foreign"},
			{warning(id, account, "eu-west-1", time.Now()), "foreign"},
			{warning("i-0fffffffffffffff0", account, region, time.Now()), "foreign"},
			{warning(id, account, region, time.Now().Add(-2*time.Minute)), "old"},
			{warning(id, account, region, time.Now().Add(time.Hour)), "old"},
			{event("EC2 Instance State-change Notification", account, region, time.Now(), `"state":"terminated","instance-id":"`+id+`"`), "unconfirmed"},
			{event("EC2 Instance Rebalance Recommendation", account, region, time.Now(), `"instance-id":"`+spot+`"`), "ignored"},
			{hook("berth"), "unconfirmed"},
			{hook("Terminate-LC-Hook"), "ignored"},
			{"secret\x1b[2J", "unreadable"},
		} {
			before := metric(messagesTotal, tc.result)
			r.send(tc.body)
			time.Sleep(moment)
			equal(t, tc.result+" for "+tc.body, metric(messagesTotal, tc.result)-before, 1)
		}
		r.want()
		r.wantEmptyQueue()
		if log := r.logged(); !strings.Contains(log, "cannot be read") || strings.Contains(log, "secret") {
			t.Errorf("the log should tell of the body, and not show it:\n%s", log)
		}
	})
}

func TestAWarningWaitsForTheNodeOfAnInstanceThatBerthHasLaunched(t *testing.T) {
	run(t, func(r *rig) {
		launched := r.spot()
		r.replacing(r.worker(), v1alpha1.PhaseLaunching, launched)
		r.start()
		deadline := must(r.sim.Warn(launched, awssim.Warning{}))
		time.Sleep(poll)
		r.join(launched)
		time.Sleep(2 * moment)
		r.want(given{v1alpha1.CauseSpotWarning, launched, deadline})
	})
}

func TestTheQueueIsReadAgainAfterAFailureAndNeverWithoutTheLease(t *testing.T) {
	for name, breakIt := range map[string]func(*rig) (mend func()){
		"denied":          func(r *rig) func() { return r.sim.Deny(accessKey, "sqs:ReceiveMessage") },
		"not to be found": func(r *rig) func() { return r.sim.Deny(accessKey, "sqs:GetQueueUrl") },
		"behind a proxy": func(r *rig) func() {
			return r.sim.Inject(awssim.Fault{Action: "ReceiveMessage", Page: true, Status: http.StatusBadGateway}).Remove
		},
		"fenced": func(r *rig) func() { r.fenced.Store(true); return func() { r.fenced.Store(false) } },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				id, mend := r.join(r.spot()), breakIt(r)
				r.start()
				deadline := must(r.sim.Warn(id, awssim.Warning{}))
				time.Sleep(poll)
				r.want()
				equal(t, "failing", metric(sourceFailing, "queue"), 1)
				equal(t, "lines about the failure", strings.Count(r.logged(), "keeps trying"), 1)
				mend()
				time.Sleep(2 * moment)
				r.want(given{v1alpha1.CauseSpotWarning, id, deadline})
				// An idle queue holds each call for longer than the deadline of other calls.
				time.Sleep(poll)
				equal(t, "failing", metric(sourceFailing, "queue"), 0)
			})
		})
	}
}

func TestAHooksMessageIsRecordedByEveryRoute(t *testing.T) {
	for name, target := range map[string]func(awssim.Queue) string{
		"EventBridge": func(awssim.Queue) string { return "" },
		"directly":    func(q awssim.Queue) string { return q.ARN },
		"SNS":         func(q awssim.Queue) string { return q.TopicARN },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				hook := berthHook
				hook.TargetARN, hook.Timeout, r.config.HookTimeout, r.config.Poll = target(r.queue), time.Minute, 48*time.Hour, time.Hour
				check(r.sim.EditQueue(queueName, func(q *awssim.Queue) { q.EventBridge = hook.TargetARN == "" }))
				unreadable := metric(messagesTotal, "unreadable")
				r.setHooks(hook)
				id := r.worker()
				r.start()
				// The first reads of the group do not show the wait yet.
				r.sim.Configure(func(o *awssim.Options) { o.StaleReads = 2 * time.Second })
				began := time.Now()
				check(r.sim.ScaleIn(id))
				time.Sleep(moment)
				r.want(given{v1alpha1.CauseTerminationHook, id, began.Add(100 * time.Minute)})
				r.wantEmptyQueue()
				equal(t, "unreadable messages", metric(messagesTotal, "unreadable"), unreadable)
			})
		})
	}
}

func TestAHealthEventBringsThePollForward(t *testing.T) {
	run(t, func(r *rig) {
		id, at := r.worker(), time.Now().Add(14*24*time.Hour)
		r.config.Poll = time.Hour
		r.start()
		event := must(r.sim.ScheduleEvent(id, awssim.InstanceRetirement, at))
		time.Sleep(moment)
		r.want(given{v1alpha1.CauseScheduledEvent, id, at})
		check(r.sim.EndEvent(id, event, awssim.Canceled))
		time.Sleep(moment)
		r.want()
		r.wantEmptyQueue()
	})
}

func TestAShutdownIsRecordedOnceUnlessSomebodySeesToIt(t *testing.T) {
	run(t, func(r *rig) {
		alone, replaced, disrupted := r.join(r.spot()), r.join(r.spot()), nodeOf(r.spot())
		disrupted.Spec.Taints = []corev1.Taint{{Key: "karpenter.sh/disrupted"}}
		check(r.api.Create(t.Context(), disrupted))
		r.replacing(replaced, v1alpha1.PhaseTerminating, "")
		r.start()
		began := time.Now()
		for _, id := range []string{alone, replaced, strings.TrimPrefix(disrupted.Name, "node-")} {
			check(r.sim.ShutDown(id, awssim.CauseOutside))
		}
		time.Sleep(time.Second)
		r.want(given{v1alpha1.CauseStateChange, alone, began})
		// The message that it has terminated comes after the end.
		nr := r.replacements()[1]
		nr.Status.Phase = v1alpha1.PhaseSucceeded
		check(r.api.Update(t.Context(), &nr))
		time.Sleep(5 * time.Minute)
		r.want(given{v1alpha1.CauseStateChange, alone, began})
	})
}

func TestAShutdownIsRecordedForANodeThatOnlyWaitsItsTurn(t *testing.T) {
	run(t, func(r *rig) {
		waiting := r.join(r.spot())
		r.replacing(waiting, v1alpha1.PhasePending, "")
		r.start()
		began := time.Now()
		check(r.sim.ShutDown(waiting, awssim.CauseOutside))
		time.Sleep(time.Second)
		r.want(given{v1alpha1.CauseStateChange, waiting, began})
	})
}

func TestRecommendationsAreLimitedAcrossRestartsAndDoNotLoop(t *testing.T) {
	run(t, func(r *rig) {
		ids := []string{r.join(r.spot()), r.join(r.spot()), r.join(r.spot())}
		recommend := func(want int, ids ...string) {
			t.Helper()
			for _, id := range ids {
				check(r.sim.RecommendRebalance(id))
			}
			r.start()
			time.Sleep(moment)
			equal(t, "replacements", len(r.replacements()), want)
			r.wantEmptyQueue()
		}
		r.config.Rebalance = true
		recommend(1, ids...)
		successor := r.join(r.spot())
		r.advance(v1alpha1.PhaseSucceeded, successor)
		recommend(1, r.join(r.spot()))
		time.Sleep(r.config.RebalanceInterval)
		recommend(1, successor)
		recommend(2, r.join(r.spot()))
		time.Sleep(r.config.RebalanceInterval)
		// The second is still running.
		recommend(2, r.join(r.spot()))
	})
}
