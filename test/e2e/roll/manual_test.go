package roll_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/kubelet"
	"github.com/berth-k8s/berth/test/internal/harness"
)

// manual returns the commands of the task, in order.
func manual(c *harness.Cluster) []string {
	page, err := os.ReadFile("../../../docs/rolling.md")
	c.Must(err)
	_, task, _ := strings.Cut(string(page), "## Roll a fleet onto a new image\n")
	task, _, _ = strings.Cut(task, "\n## ")
	return strings.Split(strings.Join(matches("(?s)```sh\n(.*?)\n```", task), "\n"), "\n")
}

// preferring starts a pod on a node, and leaves its successors free to go elsewhere.
func preferring(node sandbox.Node) harness.PodOption {
	return func(p *corev1.Pod) {
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
			Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Name}},
			}},
		}}}}
	}
}

func withScratch(p *corev1.Pod) {
	p.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
}

var doNotDisrupt = fmt.Sprintf(`{"metadata":{"annotations":{%q:"true"}}}`, v1alpha1.DoNotDisruptAnnotation)

// furnish leaves the first three of six nodes free, and blocks each other in its own way.
func furnish(c *harness.Cluster, g *harness.Group) {
	db, agent := c.Deployment("db", 1, g.Pinned(), preferring(g.Nodes[4])), c.Deployment("agent", 0, g.Pinned())
	c.Create(&appsv1.StatefulSet{ObjectMeta: db.ObjectMeta, Spec: appsv1.StatefulSetSpec{Selector: db.Spec.Selector, Template: db.Spec.Template}})
	c.Create(&appsv1.DaemonSet{ObjectMeta: agent.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: agent.Spec.Selector, Template: agent.Spec.Template}})
	g.Deploy("web", 1, preferring(g.Nodes[0]))
	g.Deploy("batch", 1, preferring(g.Nodes[2]))
	c.Patch(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: g.Nodes[3].Name}}, doNotDisrupt)
	c.WaitForPods("db", 1)
	c.AddBudget("db", 1)
	g.Deploy("cache", 1, preferring(g.Nodes[5]), withScratch)
	c.AddPod("debug", harness.On(g.Nodes[5]))
	c.WaitForPods("agent", len(g.Nodes))
}

func rollByTheManual(c *harness.Cluster) {
	g, o, commands := c.NewGroup(6), newOperator(c), manual(c)
	furnish(c, g)
	web, db := c.WatchEndpoints("web", 1), c.WatchEndpoints("db", 1)
	var old []string
	for _, node := range g.Nodes {
		old = append(old, node.Name)
	}
	// next returns the manual's next command, with the given words in place of others.
	next := func(replacements ...string) string {
		c.T.Helper()
		c.Must(harness.That(len(commands) > 0, "the manual has no more commands"))
		command := strings.NewReplacer(append(replacements, "group=web", "group="+g.Name)...).Replace(commands[0])
		commands = commands[1:]
		return command
	}

	newImage := g.Labels()
	newImage["example.com/image"] = "new"
	_, err := c.AddTemplateVersion(g.Name, "", sandbox.Boot{Labels: newImage})
	c.Must(err)

	plan := o.run(1, next())
	c.Expect("the plan", contains(plan, "3 of 6 nodes can be replaced.", "StatefulSet "+c.Namespace+"/db, on "+old[4], "1 Service would lose every endpoint", "\n  "+c.Namespace+"/db "))
	c.Expect("the causes", harness.Equal(matches(`(?m)^(\w+) blocks`, plan), []string{"DisruptionBudget", "DoNotDisrupt", "LocalData", "NoController"}))
	c.Expect("the launches", harness.Equal(g.Launches(), nil))

	// The new nodes' agents hold the roll up until it has been asked to pause.
	release := c.Kubelets.Afflict(kubelet.NeverReady, func(p *corev1.Pod) bool { return !slices.Contains(old, p.Spec.NodeName) })
	c.T.Cleanup(release)
	nr := &v1alpha1.NodeReplacement{}
	nr.Name = strings.Join(matches(`nodereplacement/(\S+) created`, o.run(0, next())), "")
	c.WaitForStatus(nr, "has two new nodes", func(s v1alpha1.NodeReplacementStatus) bool { return len(s.NewNodes) == 2 })
	serving := c.Pods("web")[0]
	c.Expect("the pause", contains(o.runWhile(func() {
		c.WaitForStatus(nr, "is pausing", func(s v1alpha1.NodeReplacementStatus) bool {
			return meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionPaused) != nil
		})
		release()
	}, 0, next()), nr.Name+" paused\n"))
	// The third node passed preflight, and is blocked by the time that its turn comes.
	c.Patch(c.Pods("batch")[0], doNotDisrupt)
	c.Consistently("no pod moves", 2*time.Second, func() error {
		present := c.Pods("web")
		return harness.That(len(present) == 1 && present[0].UID == serving.UID, "web has %d pods", len(present))
	})
	c.Expect("the resumption", contains(o.run(0, next()), nr.Name+" resumed\n"))
	progress := o.run(3, next())
	c.Expect("the progress", contains(progress, "Ended: 2/6 done, 4 skipped", "Left for DoNotDisrupt: "+old[2]+", "+old[3]))

	// From here on, the operator knows only what the commands have printed.
	name := strings.Join(matches(`--retry (\S+)`, progress), "")
	o.run(1, "berth replace --dry-run --skip-blocked=false --retry "+name)
	plan = o.run(3, next("NAME", name))
	for _, command := range matches(`(?m)^ +(kubectl .*)$`, plan) {
		o.run(0, command)
	}
	flags := matches(`(?m)^ +(?:Remedy: .* with )?(--allow-[a-z-]+|--scratch-volumes \S+)`, plan)
	c.Expect("the end", contains(o.run(0, next("NAME", name, "FLAGS", strings.Join(flags, " "))), "Succeeded: 4/4"))
	c.Expect("the manual's commands that were not run", harness.Equal(commands, []string{}))

	var nodes corev1.NodeList
	c.Must(c.Client.List(c.Context(), &nodes, client.MatchingLabels(g.Labels())))
	c.Expect("the numbers of nodes and launches", harness.Equal([]int{len(nodes.Items), len(g.Launches())}, []int{6, 6}))
	for _, node := range nodes.Items {
		c.Expect("the image of "+node.Name, harness.Equal(node.Labels["example.com/image"], "new"))
	}
	c.Expect("the fewest endpoints of web and db, as the plan foresaw", harness.Equal([]int{web(), db()}, []int{1, 0}))
}
