package replacement_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/internal/sandbox/kubelet"
	"github.com/berth-k8s/berth/test/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func TestReplacement(t *testing.T) {
	t.Parallel()
	c := harness.StartForReplacements(t, harness.Options{NoController: true})
	both := c.StartController("--parts=pod-network,replacement")
	c.Run("readiness", func(c *harness.Cluster) { c.Together(readinessTests) })
	c.Settle()
	both.Stop()

	// The rest have no other part's permissions to fall back on.
	c.StartController("--parts=replacement")
	for _, batch := range []struct {
		name  string
		tests harness.Tests
	}{
		{"drain", drainTests}, {"surge", surgeTests}, {"placement", placementTests}, {"consent", consentTests}, {"neighbours", neighbourTests},
		{"workloads", workloadTests}, {"traffic", trafficTests}, {"rollback", rollbackTests}, {"command", commandTests},
	} {
		c.Run(batch.name, func(c *harness.Cluster) { c.Together(batch.tests) })
	}
}

// TestPolicyAndRestarts has a sandbox whose controller can be killed.
func TestPolicyAndRestarts(t *testing.T) {
	t.Parallel()
	c := harness.StartForReplacements(t, harness.Options{Flags: []string{"--parts=replacement", "--policy-refresh-interval=1s"}})
	c.Together(policyTests)
	c.Run("a failing group is paused across a restart and starves no other", failingGroupPauses)
	c.Run("a single replica stays up across a crash", singleReplicaAcrossCrash)
	c.Run("preflight backs off while AWS fails", preflightBacksOff)
}

const (
	// moment is long enough for several passes of a drain.
	moment = 1500 * time.Millisecond

	replacingTaint = "berth.dev/replacing"
	waitingTaint   = "berth.dev/waiting"
	noScaleDown    = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	noDisruption   = "karpenter.sh/do-not-disrupt"
)

type (
	spec    = v1alpha1.NodeReplacementSpec
	options = v1alpha1.ReplacementOptions
	status  = v1alpha1.NodeReplacementStatus
)

func duration(d time.Duration) *v1alpha1.Duration { return &v1alpha1.Duration{Duration: d} }

func contains(text string, parts ...string) (err error) {
	for _, part := range parts {
		err = errors.Join(err, harness.That(strings.Contains(text, part), "%q is not in:\n%s", part, text))
	}
	return err
}

func nodeNamed(name string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func annotate(c *harness.Cluster, object client.Object, key, value string) {
	c.T.Helper()
	c.Patch(object, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, value))
}

func tainted(c *harness.Cluster, node sandbox.Node, key string) bool {
	return slices.ContainsFunc(c.NodeObject(node).Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func waitForTaint(c *harness.Cluster, node sandbox.Node, key string) {
	c.T.Helper()
	c.Eventually(node.Name+" has the taint "+key, func() error { return harness.Equal(tainted(c, node, key), true) })
}

func cpu(amount string) harness.PodOption {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
}

var (
	noSurge = harness.Annotated(v1alpha1.SurgeAnnotation, "false")

	startUpTaint = corev1.Taint{Key: "example.com/starting", Effect: corev1.TaintEffectNoSchedule}
)

// holdBoot gives the group's new nodes a start-up taint that only finishBoot clears.
func holdBoot(g *harness.Group) { g.SetBoot(sandbox.Boot{Taints: []corev1.Taint{startUpTaint}}) }

func finishBoot(c *harness.Cluster, node sandbox.Node) {
	c.T.Helper()
	c.Eventually("the start-up taint is cleared", func() error {
		object := c.NodeObject(node)
		object.Spec.Taints = slices.DeleteFunc(object.Spec.Taints, func(t corev1.Taint) bool { return t.Key == startUpTaint.Key })
		return c.Client.Update(c.T.Context(), object)
	})
}

// newNode waits until a replacement has a new node, and returns the latest.
func newNode(c *harness.Cluster, nr *v1alpha1.NodeReplacement) sandbox.Node {
	c.T.Helper()
	c.WaitForStatus(nr, "has a new node", func(s status) bool { return len(s.NewNodes) > 0 })
	node, ok := c.Node(nr.Status.NewNodes[len(nr.Status.NewNodes)-1])
	c.Must(harness.That(ok, "the sandbox has no node among %q", nr.Status.NewNodes))
	return node
}

// holdSuccessors keeps an app's pods from becoming ready, but for those that it has now.
func holdSuccessors(c *harness.Cluster, app string) (release func()) {
	present := c.Pods(app)
	release = c.Kubelets.Afflict(kubelet.NeverReady, func(p *corev1.Pod) bool {
		return p.Namespace == c.Namespace && p.Labels[harness.AppLabel] == app &&
			!slices.ContainsFunc(present, func(old *corev1.Pod) bool { return old.UID == p.UID })
	})
	c.T.Cleanup(release)
	return release
}

// alive is a check that each pod is still there, and has not been told to stop.
func alive(c *harness.Cluster, pods ...*corev1.Pod) func() error {
	return func() (err error) {
		for _, pod := range pods {
			now := &corev1.Pod{}
			err = errors.Join(err, c.Client.Get(c.T.Context(), client.ObjectKeyFromObject(pod), now),
				harness.That(now.UID == pod.UID && now.DeletionTimestamp == nil, "pod %s has been stopped", pod.Name))
		}
		return err
	}
}

// running is a check that each node's instance is.
func running(c *harness.Cluster, nodes ...sandbox.Node) func() error {
	return func() (err error) {
		for _, node := range nodes {
			instance, _ := c.AWS.Instance(node.Instance.ID)
			err = errors.Join(err, harness.That(!instance.ShuttingDown && !instance.Terminated, "the instance of %s has been terminated", node.Name))
		}
		return err
	}
}

// members returns the instances that a group has and is not terminating.
func members(g *harness.Group) (ids []string) {
	for _, m := range g.State().Members {
		if m.State != awssim.StateTerminating {
			ids = append(ids, m.InstanceID)
		}
	}
	return ids
}

// asBefore checks that a group is down to the nodes that it began with, and that they take pods.
func asBefore(c *harness.Cluster, g *harness.Group) {
	c.T.Helper()
	var want []string
	for _, node := range g.Nodes {
		want = append(want, node.Instance.ID)
		// The node controller may answer the cordon with its taint only after the cordon has been lifted.
		c.Eventually(node.Name+" takes pods", func() error {
			spec := c.NodeObject(node).Spec
			return errors.Join(harness.Equal(spec.Taints, nil), harness.Equal(spec.Unschedulable, false))
		})
	}
	c.Expect("the group's instances", harness.Equal(members(g), want))
	var nodes corev1.NodeList
	c.Must(c.Client.List(c.T.Context(), &nodes, client.MatchingLabels(g.Labels())))
	c.Expect("the group's Nodes", harness.Equal(len(nodes.Items), len(want)))
}

// succeeds waits for success, and checks that the old nodes have gone.
func succeeds(c *harness.Cluster, nr *v1alpha1.NodeReplacement) {
	c.T.Helper()
	c.WaitForPhase(nr, v1alpha1.PhaseSucceeded)
	for _, name := range nr.Spec.NodeNames {
		c.WaitGone(nodeNamed(name))
	}
}

func cancel(c *harness.Cluster, nr *v1alpha1.NodeReplacement) {
	c.T.Helper()
	c.Delete(nr)
	c.WaitGone(nr)
}

// timeOut replaces a node until that times out for the cause given. A slow machine can run out of
// time before the cause has arisen, and then gets twice as long.
func timeOut(c *harness.Cluster, node sandbox.Node, within func(*v1alpha1.Duration) options, cause ...string) *v1alpha1.NodeReplacement {
	c.T.Helper()
	for limit := 3 * time.Second; ; limit *= 2 {
		nr := c.ReplaceWith(spec{ReplacementOptions: within(duration(limit))}, node)
		c.WaitForPhase(nr, v1alpha1.PhaseFailed, "timed out")
		if err := contains(nr.Status.Message, cause...); err == nil || limit > harness.Patience()/4 {
			c.Must(err)
			return nr
		}
	}
}

func initializing(d *v1alpha1.Duration) options { return options{InitializationTimeout: d} }
func draining(d *v1alpha1.Duration) options     { return options{DrainTimeout: d} }

// evictions counts those of an app's pods in the controller's log.
func evictions(c *harness.Cluster, app string) (count int) {
	for line := range strings.Lines(c.Controller().Log()) {
		if contains(line, "Evicted a pod", c.Namespace+"/"+app+"-") == nil {
			count++
		}
	}
	return count
}

// steps returns a group's events of the given kinds, less those that the test caused.
func steps(c *harness.Cluster, g *harness.Group, kinds ...awssim.Step) []awssim.Event {
	return slices.DeleteFunc(c.AWS.History(), func(e awssim.Event) bool {
		return e.Group != g.Name || e.Cause == awssim.CauseOutside || !slices.Contains(kinds, e.Step)
	})
}

// oneAtATime checks that a group replaced so many nodes, and never launched one before the last had gone.
func oneAtATime(c *harness.Cluster, g *harness.Group, count int) {
	c.T.Helper()
	var got []awssim.Step
	for _, e := range steps(c, g, awssim.StepLaunched, awssim.StepTerminated) {
		got = append(got, e.Step)
	}
	c.Expect("the group's history", harness.Equal(got, slices.Repeat([]awssim.Step{awssim.StepLaunched, awssim.StepTerminated}, count)))
}

// withClaim mounts a new ReadWriteOnce claim, whose volume is named after the namespace.
func withClaim(c *harness.Cluster) harness.PodOption {
	c.T.Helper()
	size, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	c.Create(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes, ClaimRef: &corev1.ObjectReference{Namespace: c.Namespace, Name: "data"},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "ebs.csi.aws.com", VolumeHandle: c.Namespace}},
	}})
	c.Eventually("the volume can be bound", func() error {
		volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}}
		return errors.Join(c.Get(volume), harness.Equal(volume.Status.Phase, corev1.VolumeAvailable))
	})
	c.Create(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, VolumeName: c.Namespace, Resources: corev1.VolumeResourceRequirements{Requests: size},
	}})
	return withVolume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}})
}

func withVolume(source corev1.VolumeSource) harness.PodOption {
	return func(p *corev1.Pod) { p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}} }
}
