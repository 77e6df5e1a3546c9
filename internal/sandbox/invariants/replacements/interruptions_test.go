package replacements_test

import (
	"net/url"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	berth "github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	check "github.com/berth-k8s/berth/internal/sandbox/invariants/replacements"
)

// notify has AWS give notice for a node, to a controller that heeds it.
func (w *world) notify(node string, cause awssim.Cause, hook string, left time.Duration) {
	w.Interruptions = check.Interruptions{Hook: "berth", Queue: true, Lead: time.Hour}
	w.Notices = append(w.Notices, awssim.Notice{InstanceID: "i-" + node, Group: "nodes", Cause: cause, Hook: hook, Given: time.Now(), Deadline: time.Now().Add(left)})
}

func (w *world) answer(cause berth.InterruptionCause) {
	w.request = &berth.NodeReplacement{ObjectMeta: named("notice"), Spec: berth.NodeReplacementSpec{
		NodeNames: []string{"old"}, Interruption: &berth.Interruption{Cause: cause, InstanceID: "i-old"},
	}}
	w.progress(berth.PhaseDraining, false)
}

func (w *world) warn() {
	w.notify("old", awssim.CauseInterruption, "", 2*time.Minute)
	w.answer(berth.CauseSpotWarning)
}

func (w *world) hold(hook string) {
	w.notify("old", awssim.CauseAutoscaler, hook, 8*time.Hour)
	w.answer(berth.CauseTerminationHook)
}

func (w *world) untilLeft(d time.Duration) { time.Sleep(time.Until(w.Notices[0].Deadline) - d) }

// take ends the old instance at the deadline. A step takes 5 s.
func (w *world) take() {
	w.untilLeft(5 * time.Second)
	w.step(awssim.StepShuttingDown, "old", w.Notices[0].Cause)
}

func (w *world) release(completed bool) {
	w.wait()
	n := &w.Notices[0]
	n.Ended, n.Completed, n.TimedOut = time.Now(), completed, !completed
	w.step(awssim.StepShuttingDown, "old", n.Cause)
}

func (w *world) resize() { w.call("SetDesiredCapacity", "DesiredCapacity", "2") }

func (w *world) call(action, param, value string) {
	w.Watched = time.Now()
	w.Calls = append(w.Calls, awssim.Call{Time: time.Now(), Action: action, Applied: true, Params: url.Values{"AutoScalingGroupName": {"nodes"}, param: {value}}})
}

func (w *world) deletePod() {
	w.Watched = time.Now()
	w.Requests = append(w.Requests, check.Request{Action: check.Delete, User: controller, Name: "web", Received: time.Now()})
	w.stamp(w.pod)
	w.ObservePod(w.pod, true)
}

func TestVerdictsOnInterruptions(t *testing.T) {
	schedule := func(w *world, in time.Duration) {
		w.notify("old", awssim.CauseScheduledEvent, "", in)
		w.answer(berth.CauseScheduledEvent)
	}
	judge(t, map[string]story{
		"a drain with no new node": {"", func(w *world) { w.warn(); w.drain(); w.take() }},
		"a mark overridden": {"", func(w *world) {
			w.pod.Annotations[berth.DoNotDisruptAnnotation] = "true"
			w.writePod()
			w.warn()
			w.drain()
		}},
		"a notice that AWS never gave": {check.EarlyEviction, func(w *world) { w.answer(berth.CauseSpotWarning); w.drain() }},
		"no drain":                     {check.PodStranded, func(w *world) { w.warn(); w.take() }},
		"a late eviction":              {check.PodStranded, func(w *world) { w.warn(); w.untilLeft(10 * time.Second); w.evict(); w.take() }},
		"no queue":                     {"", func(w *world) { w.warn(); w.Interruptions.Queue = false; w.take() }},
		"a grace period too long": {"", func(w *world) {
			w.pod.Spec.TerminationGracePeriodSeconds = new(int64(300))
			w.writePod()
			w.warn()
			w.take()
		}},
		"a deletion at the last moment": {"", func(w *world) { w.warn(); w.untilLeft(35 * time.Second); w.deletePod() }},
		"a deletion with time to spare": {check.PodDeleted, func(w *world) { w.warn(); w.deletePod() }},
		"a termination under the pod":   {check.PodKilled, func(w *world) { w.warn(); w.finish() }},

		"a launch":                     {"", func(w *world) { w.warn(); w.launch("new", awssim.CauseRequest) }},
		"a launch beside the group's":  {check.ExtraLaunch, func(w *world) { w.warn(); w.Notices[0].Rebalancing = true; w.launch("new", awssim.CauseRequest) }},
		"desired capacity lowered too": {check.GroupSettings, func(w *world) { w.warn(); w.drain(); w.take(); w.group.Desired-- }},
		"a surplus that AWS brought on": {"", func(w *world) {
			w.begin()
			w.notify("old", awssim.CauseInterruption, "", 2*time.Minute)
			w.drain()
			w.take()
			w.step(awssim.StepShuttingDown, "more", awssim.CauseScaleIn)
		}},
		"a surplus that AWS did not": {check.GroupTerminated, func(w *world) { w.warn(); w.step(awssim.StepShuttingDown, "more", awssim.CauseScaleIn) }},
		"a warned instance detached": {"", func(w *world) { w.warn(); w.call("DetachInstances", "InstanceIds.member.1", "i-old") }},
		"another detached":           {check.Detached, func(w *world) { w.warn(); w.call("DetachInstances", "InstanceIds.member.1", "i-more") }},
		"the new node taken": {"", func(w *world) {
			w.begin()
			w.notify("new", awssim.CauseInterruption, "", 2*time.Minute)
			w.setReady(w.launch("newer", awssim.CauseRequest), corev1.ConditionTrue)
		}},

		"a hook":                 {"", func(w *world) { w.hold("berth"); w.drain(); w.release(true) }},
		"a hook completed early": {check.EarlyCompletion, func(w *world) { w.hold("berth"); w.release(true) }},
		"a pod still shuts down": {check.EarlyCompletion, func(w *world) {
			w.hold("berth")
			w.evict()
			w.Notices[0].Ended, w.Notices[0].Completed = time.Now(), true
		}},
		"a hook's own deadline": {"", func(w *world) {
			w.hold("berth")
			w.request.Spec.Interruption.Deadline = new(metav1.NewTime(time.Now().Add(40 * time.Second)))
			w.progress(berth.PhaseDraining, false)
			w.deletePod()
		}},
		"a hook left to time out": {check.PodStranded, func(w *world) { w.hold("berth"); w.release(false) }},
		"another's hook":          {check.ForeignHook, func(w *world) { w.hold("save-logs"); w.drain(); w.release(true) }},
		"a launch for a hook":     {check.ExtraLaunch, func(w *world) { w.hold("berth"); w.launch("new", awssim.CauseScaleOut) }},
		"a resize for a hook":     {check.ResizedForHook, func(w *world) { w.hold("berth"); w.resize() }},
		"a resize for a warning":  {"", func(w *world) { w.warn(); w.resize() }},

		"an event that is near":    {"", func(w *world) { schedule(w, time.Hour); w.drain(); w.take() }},
		"an event that is far off": {check.EarlyEviction, func(w *world) { schedule(w, 2*time.Hour); w.drain() }},
		"an event that was missed": {check.PodStranded, func(w *world) { schedule(w, 2*time.Hour); w.take() }},
		"a cancelled event": {check.EarlyEviction, func(w *world) {
			schedule(w, 2*time.Hour)
			w.Notices[0].Ended = time.Now()
			w.untilLeft(time.Minute)
			w.drain()
		}},
	})
}
