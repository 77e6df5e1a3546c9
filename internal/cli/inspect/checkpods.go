package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/kube/standin"
	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// preview lists what this version of Berth would do to running pods that lack
// their security groups: move them with a Surge, change their ENI's groups in
// place, or leave them stuck. Each item is a pod's name and the reason.
type preview struct {
	moved, changed, stuck []string
	// unknown holds the names of the pods that cannot be judged.
	unknown []string
}

// checkPods reports the running pods whose security groups differ from their
// policies', and what Berth would do about each.
func (c Cluster) checkPods(ctx context.Context, in installation) []result {
	const check = "pods"
	if !in.previews(check) {
		return nil
	}
	f := in.network()
	if f.pods == nil || f.gaps.err != nil {
		return f.unread(check)
	}
	cluster := state.Of()
	if slices.ContainsFunc(f.pods, podFact.lacksENI) {
		var err error
		if cluster, err = c.ownersAndNodes(ctx); err != nil {
			return []result{readFailure(check, "nodes, ReplicaSets, Deployments and PersistentVolumeClaims", err)}
		}
	}
	// checkSettings reports any failure to read the settings. Here the defaults
	// are then assumed, which errs towards warning of changes.
	current, _ := c.settings(ctx, in.leader(), func() *appsv1.Deployment { return in.deployment })
	// A running leader may already have found that a pod cannot surge, for a
	// reason that cannot be predicted here. It is fine if there is no leader.
	drifted, _ := in.leader().drifted(ctx)
	most := shownRows
	if slices.Contains(in.Checks, check) {
		most = len(f.pods)
	}
	return f.preview(ctx, cluster, drifted).results(current.follows(), most, slices.Concat(f.notes(), f.gaps.notes))
}

// ownersAndNodes reads what decides whether a pod can surge. It does without Berth's CRDs, which may not be installed yet.
func (c Cluster) ownersAndNodes(ctx context.Context) (*state.State, error) {
	var objects []state.Object
	nodes, errNodes := c.nodes(ctx)
	objects = appendAll(objects, nodes)
	err := errors.Join(errNodes,
		eachPage(ctx, c.Client, func(page *appsv1.ReplicaSetList) { objects = appendAll(objects, page.Items) }),
		eachPage(ctx, c.Client, func(page *appsv1.DeploymentList) { objects = appendAll(objects, page.Items) }),
		eachPage(ctx, c.Client, func(page *corev1.PersistentVolumeClaimList) { objects = appendAll(objects, page.Items) }))
	return state.Of(objects...), err
}

func appendAll[T corev1.Node | corev1.Pod | appsv1.ReplicaSet | appsv1.Deployment | corev1.PersistentVolumeClaim, P interface {
	*T
	state.Object
}](objects []state.Object, items []T) []state.Object {
	for i := range items {
		objects = append(objects, P(&items[i]))
	}
	return objects
}

// lacksENI reports whether a policy may select the pod although it does not
// request a branch ENI in its first container, where the CNI looks.
func (p podFact) lacksENI() bool {
	if p.expected.unselected {
		return false
	}
	if p.expected.groups != nil {
		return drift.Missing(p.Pod, p.expected.groups).Exists()
	}
	return vpc.Requested(p.Pod, vpc.PodENI) == 0 || vpc.BranchMisplaced(p.Pod)
}

// preview sorts the pods that lack their groups by what Berth would do. drifted
// is the leader's own list of such pods, if there is one.
func (f networkFacts) preview(ctx context.Context, cluster *state.State, drifted []drift.Pod) (p preview) {
	unmoved := map[types.UID]string{}
	for _, pod := range drifted {
		if pod.Code == cause.CannotSurge {
			unmoved[pod.UID] = pod.Message
		}
	}
	for _, pod := range f.pods {
		node := cluster.Nodes.Get("", pod.Spec.NodeName)
		at := slices.IndexFunc(pod.enis, func(eni podENI) bool { return eni.Differs == nil || *eni.Differs })
		unusedENI := pod.expected.unselected && (vpc.BranchMisplaced(pod.Pod) || vpc.Requested(pod.Pod, vpc.PodENI) == 0)
		if node != nil && vpc.NodeOS(node) == corev1.Windows || !pod.lacksENI() && (at < 0 || unusedENI) {
			continue
		}
		name := pod.Namespace + "/" + pod.Name
		switch rejection := f.rejection(pod.expected.groups); {
		case pod.expected.problem.Exists():
			p.stuck = append(p.stuck, name+": "+pod.expected.problem.Message)
		case rejection != "":
			p.stuck = append(p.stuck, name+": "+rejection)
		case pod.lacksENI() && pod.expected.groups == nil, !pod.lacksENI() && pod.enis[at].Differs == nil:
			p.unknown = append(p.unknown, name)
		case !pod.lacksENI():
			p.changed = append(p.changed, fmt.Sprintf("%s: %s has %s; %s", name, pod.enis[at].ID, strings.Join(pod.enis[at].SecurityGroups, ", "), pod.expected))
		default:
			switch obstacle := f.obstacle(ctx, cluster, pod); {
			case obstacle != "":
				p.stuck = append(p.stuck, fmt.Sprintf("%s: %s, but it cannot surge, since %s", name, pod.expected, obstacle))
			case unmoved[pod.UID] != "":
				p.stuck = append(p.stuck, name+": "+unmoved[pod.UID])
			default:
				p.moved = append(p.moved, name+": "+pod.expected.String())
			}
		}
	}
	return p
}

// obstacle says why no Surge would give the pod its groups, or returns "".
func (f networkFacts) obstacle(ctx context.Context, cluster *state.State, pod podFact) string {
	// A stand-in is not stuck: it can be moved once its ReplicaSet has adopted
	// it.
	if state.SurgeOfStandIn(pod.Pod) != nil {
		return ""
	}
	if obstacle := standin.Obstacle(cluster, pod.Pod); obstacle != "" {
		return obstacle
	}
	next := *pod.Pod
	next.Labels = cluster.ReplicaSetOf(pod).Spec.Template.Labels
	if !slices.Equal(f.policies.expected(ctx, &next).groups, pod.expected.groups) {
		return "its ReplicaSet's template has other labels, and a new pod would get other groups"
	}
	return ""
}

// results turns the preview into report lines, listing up to most pods under
// each. follow is the setting that lets Berth change running pods, and notes
// say why some pods cannot be judged.
func (p preview) results(follow bool, most int, notes []string) (results []result) {
	const check = "pods"
	proviso, remedy := "", "to leave running pods as they are, first set "+settings.FollowKey+` to "false" in `+configMap
	if !follow {
		proviso, remedy = ", but for "+settings.FollowKey+" being false", "recreate them, or take that key out of "+configMap
	}
	add := func(items []string, text, remedy string) {
		if len(items) == 0 {
			return
		}
		results = append(results, result{warned, check, count(len(items), "pod") + text, remedy})
		for _, item := range items[:min(len(items), most)] {
			results = append(results, result{text: item})
		}
		if more := len(items) - most; more > 0 {
			results = append(results, result{text: fmt.Sprintf("and %d more, which --checks pods lists", more)})
		}
	}
	add(p.moved, " would be moved by a Surge, to get an ENI"+proviso, remedy)
	add(p.changed, " would keep running, and get other security groups"+proviso, remedy)
	add(p.stuck, " cannot be put right by Berth, and would keep running with a warning", "correct the policy, or recreate a pod that cannot surge")
	if len(p.unknown) > 0 {
		return append(results, result{skipped, check, strings.Join(slices.Insert(notes, 0, some(p.unknown, 3)+" cannot be judged"), "; "), ""})
	}
	if len(results) == 0 {
		return []result{{passed, check, "each that runs has the security groups of its policies, so none would change", ""}}
	}
	return results
}
