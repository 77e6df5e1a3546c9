package interruptions_test

import (
	"errors"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/internal/sandbox/kubelet"
	"github.com/berth-k8s/berth/test/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func TestInterruptions(t *testing.T) {
	t.Parallel()
	c := harness.StartForReplacements(t, harness.Options{Interruptions: true, Karpenter: true, Flags: []string{
		"--parts=replacement", "--interruption-poll=1s", "--status-check-wait=1s", "--rebalance-recommendations", "--policy-refresh-interval=1s",
	}})
	c.Must(c.AWS.EditQueue(sandbox.QueueName, func(q *awssim.Queue) { q.Duplicates = true }))
	c.Run("across a crash", func(c *harness.Cluster) { acrossOneCrash(c, signalTests) })
	c.Run("beside others", func(c *harness.Cluster) { c.Together(neighbourTests) })
}

// acrossOneCrash runs tests at once. Each calls crash in the middle of its signal, and once
// all have, the controller is killed and started again. They share the wait for its lease.
func acrossOneCrash(c *harness.Cluster, tests map[string]func(c *harness.Cluster, crash func())) {
	var arrived sync.WaitGroup
	arrived.Add(len(tests))
	restarted := make(chan struct{})
	all := harness.Tests{"the crash": func(c *harness.Cluster) {
		defer close(restarted)
		arrived.Wait()
		controller := c.Controller()
		controller.MayExit()
		controller.Kill()
		controller.Start()
	}}
	for name, test := range tests {
		arrive := sync.OnceFunc(arrived.Done)
		all[name] = func(c *harness.Cluster) {
			defer arrive()
			test(c, func() { arrive(); <-restarted })
		}
	}
	c.Together(all)
}

// service is a single replica under a budget that allows no disruption, on the first node of a group of its own.
type service struct {
	c     *harness.Cluster
	group *harness.Group
	node  sandbox.Node
	pod   *corev1.Pod
	least func() int
	// release lets the pod's successors become Ready.
	release func()
}

func grace(seconds int64) harness.PodOption {
	return func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = &seconds }
}

func newService(c *harness.Cluster, g *harness.Group, options ...harness.PodOption) *service {
	c.T.Helper()
	g.Deploy("web", 1, append(options, grace(3))...)
	c.AddBudget("web", 1)
	s := &service{c: c, group: g, pod: c.Pods("web")[0], least: c.WatchEndpoints("web", 1)}
	s.node, _ = c.Node(s.pod.Spec.NodeName)
	first := s.pod.UID
	s.release = c.Kubelets.Afflict(kubelet.NeverReady, func(p *corev1.Pod) bool {
		return p.Namespace == c.Namespace && p.Labels[harness.AppLabel] == "web" && p.UID != first
	})
	c.T.Cleanup(s.release)
	return s
}

// standInWaits waits until the pod has a stand-in on another node, which release has yet to let become Ready.
func (s *service) standInWaits() {
	s.c.T.Helper()
	s.c.Eventually("a stand-in has a node", func() error {
		return harness.That(slices.ContainsFunc(s.c.Pods("web"), func(p *corev1.Pod) bool {
			return p.Spec.NodeName != "" && p.Spec.NodeName != s.node.Name
		}), "there is none")
	})
}

// moves lets the stand-in become Ready, and checks that the Service kept an endpoint while the pod left.
func (s *service) moves() {
	s.c.T.Helper()
	s.release()
	s.c.WaitGone(s.pod)
	s.c.WaitForPods("web", 1)
	s.c.Expect("the fewest endpoints", harness.Equal(s.least(), 1))
}

func warn(c *harness.Cluster, node sandbox.Node, left time.Duration) time.Time {
	c.T.Helper()
	deadline, err := c.AWS.Warn(node.Instance.ID, awssim.Warning{Left: left})
	c.Must(err)
	return deadline
}

// take spares a test the rest of a warning's two minutes.
func take(c *harness.Cluster, node sandbox.Node) {
	c.T.Helper()
	c.Must(c.AWS.ShutDown(node.Instance.ID, awssim.CauseInterruption))
}

// noticeOf waits for the one NodeReplacement that records a notice about a node.
func noticeOf(c *harness.Cluster, node sandbox.Node, cause v1alpha1.InterruptionCause) *v1alpha1.NodeReplacement {
	c.T.Helper()
	var found []v1alpha1.NodeReplacement
	c.Eventually("there is one NodeReplacement for the "+string(cause), func() error {
		var all v1alpha1.NodeReplacementList
		err := c.Client.List(c.T.Context(), &all, client.MatchingLabels{v1alpha1.InterruptionLabel: string(cause)})
		found = slices.DeleteFunc(all.Items, func(nr v1alpha1.NodeReplacement) bool { return nr.Spec.Interruption.InstanceID != node.Instance.ID })
		return errors.Join(err, harness.Equal(len(found), 1))
	})
	return &found[0]
}

func nodeNamed(name string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// endsWith checks the group's desired capacity and size once a node has gone, and how many instances were launched on the way.
func endsWith(c *harness.Cluster, g *harness.Group, gone sandbox.Node, size, launches int) {
	c.T.Helper()
	c.WaitGone(nodeNamed(gone.Name))
	c.Eventually("the group has its size", func() error {
		state := g.State()
		return harness.Equal([]int{state.Desired, len(state.Members), len(g.Launches())}, []int{size, size, launches})
	})
}
