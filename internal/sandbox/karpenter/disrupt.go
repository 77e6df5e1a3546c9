package karpenter

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// searchPeriod is how often candidates are looked for. Karpenter's is 10 s.
	searchPeriod = time.Second
	// disruptionTimeout is how long a replacement may take to initialize.
	disruptionTimeout = 10 * time.Minute
)

// driftOf returns Karpenter's reason if a launched claim differs from its pool, which may be nil.
func driftOf(c *claim, from *pool) string {
	if from == nil {
		return ""
	}
	own, pools := c.Annotations, from.Annotations
	switch {
	case own[hashAnnotation] != "" && own[hashVersionAnnotation] == pools[hashVersionAnnotation] && own[hashAnnotation] != pools[hashAnnotation]:
		return "NodePoolDrifted"
	case !from.Spec.Template.Spec.Requirements.metBy(c.Labels):
		return "RequirementsDrifted"
	}
	return ""
}

// expired reports whether the claim is older than its expireAfter. As in
// Karpenter, disruption budgets and do-not-disrupt annotations do not delay
// expiry.
func (c *claim) expired() bool {
	life, err := time.ParseDuration(c.Spec.ExpireAfter) // Never is not a duration.
	return err == nil && time.Since(c.CreationTimestamp.Time) >= life
}

// budget is one of a pool's disruption budgets.
type budget struct {
	Nodes    string          `json:"nodes"`
	Reasons  []string        `json:"reasons"`
	Schedule string          `json:"schedule"`
	Duration metav1.Duration `json:"duration"`
}

// limit returns how many nodes, in a pool of the given size, the budget allows
// to be disrupted for drift now. A malformed budget allows none.
func (b budget) limit(nodes int) int {
	if b.Schedule != "" {
		schedule, err := cron.ParseStandard("TZ=UTC " + b.Schedule)
		if err != nil {
			return 0
		}
		if now := time.Now(); schedule.Next(now.Add(-b.Duration.Duration)).After(now) {
			return math.MaxInt
		}
	}
	if b.Reasons != nil && !slices.Contains(b.Reasons, drifted) {
		return math.MaxInt
	}
	limit, _ := intstr.GetScaledValueFromIntOrPercent(new(intstr.Parse(b.Nodes)), nodes, true)
	return limit
}

// withinBudget reports whether one more node of a pool may be disrupted.
func (p *Player) withinBudget(from *pool, now cluster) bool {
	nodes, unavailable := 0, 0
	for _, c := range now.claims {
		if node := now.nodeOf(c); node != nil && c.is(initialized) && c.Labels[PoolLabel] == from.Name {
			if nodes++; !isReady(node) || p.leaving(c) {
				unavailable++
			}
		}
	}
	return !slices.ContainsFunc(from.Spec.Disruption.Budgets, func(b budget) bool { return b.limit(nodes) <= unavailable })
}

func (p *Player) leaving(c *claim) bool {
	return c.DeletionTimestamp != nil || p.disruptions[c.UID] != nil
}

// disruption is the removal of a drifted claim. Once it has begun, disruption
// budgets and do-not-disrupt annotations no longer cancel it.
type disruption struct {
	began time.Time
	// replacement is nil if the pods fit on other nodes.
	replacement *unstructured.Unstructured
	created     bool
}

// disruptNext begins at most one disruption, of the claim that has been drifted for longest.
func (p *Player) disruptNext(ctx context.Context, now cluster) error {
	claims := slices.Collect(maps.Values(now.claims))
	// Karpenter decides nothing, for any pool, while a claim has yet to launch.
	if time.Now().Before(p.nextSearch) || slices.ContainsFunc(claims, func(c *claim) bool { return c.Status.ProviderID == "" }) {
		return nil
	}
	candidates := slices.DeleteFunc(claims, func(c *claim) bool {
		node, from := now.nodeOf(c), now.pools[c.Labels[PoolLabel]]
		return !c.is(drifted) || !c.is(initialized) || p.leaving(c) || node == nil || node.Annotations[doNotDisrupt] == "true" ||
			from == nil || !p.withinBudget(from, now)
	})
	if len(candidates) == 0 {
		return nil
	}
	p.nextSearch = time.Now().Add(searchPeriod)
	since := func(c *claim) time.Time {
		return meta.FindStatusCondition(c.Status.Conditions, drifted).LastTransitionTime.Time
	}
	slices.SortFunc(candidates, func(a, b *claim) int { return cmp.Or(since(a).Compare(since(b)), cmp.Compare(a.Name, b.Name)) })

	var pods corev1.PodList
	var budgets policyv1.PodDisruptionBudgetList
	for _, list := range []client.ObjectList{&pods, &budgets} {
		if err := p.options.Client.List(ctx, list); err != nil {
			return err
		}
	}
	byNode := map[string][]*corev1.Pod{}
	for i := range pods.Items {
		if pod := &pods.Items[i]; active(pod) {
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod)
		}
	}
	for _, c := range candidates {
		if slices.ContainsFunc(byNode[now.nodeOf(c).Name], func(pod *corev1.Pod) bool { return protected(pod) || p.heldByBudget(pod, budgets.Items) }) {
			continue
		}
		if replacement, possible := p.reschedule(c, now, byNode); possible {
			p.disruptions[c.UID] = &disruption{began: time.Now(), replacement: replacement}
			return nil
		}
	}
	return nil
}

// disrupt takes a disruption one step: taint the node, launch the replacement, wait for it, delete the claim.
func (p *Player) disrupt(ctx context.Context, c *claim, node *corev1.Node) error {
	d := p.disruptions[c.UID]
	switch {
	case !hasTaint(node, disrupted):
		return p.editNode(ctx, node, func(node *corev1.Node) { addTaint(node, disrupted) })
	case !c.is(disruptionReason):
		return p.setCondition(ctx, c, metav1.Condition{Type: disruptionReason, Status: metav1.ConditionTrue, Reason: drifted, Message: drifted})
	case d.replacement == nil || p.Initialized(d.replacement.GetName()):
		return p.deleteClaim(ctx, c)
	case !d.created:
		err := client.IgnoreAlreadyExists(p.options.Client.Create(ctx, d.replacement))
		d.created = err == nil
		return err
	}
	err := p.options.Client.Get(ctx, client.ObjectKeyFromObject(d.replacement), Object(ClaimKind, ""))
	if apierrors.IsNotFound(err) || time.Since(d.began) > disruptionTimeout {
		delete(p.disruptions, c.UID)
	}
	return err
}

func active(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// protected reports whether a pod's do-not-disrupt annotation is "true", or a duration that the pod has not yet run for.
func protected(pod *corev1.Pod) bool {
	lasts, err := time.ParseDuration(pod.Annotations[doNotDisrupt])
	if err != nil || lasts <= 0 {
		return pod.Annotations[doNotDisrupt] == "true"
	}
	return pod.Status.StartTime == nil || time.Since(pod.Status.StartTime.Time) < lasts
}

// heldByBudget reports whether PodDisruptionBudgets would refuse the eviction of a pod that a drain evicts.
func (p *Player) heldByBudget(pod *corev1.Pod, budgets []policyv1.PodDisruptionBudget) bool {
	covering := slices.DeleteFunc(slices.Clone(budgets), func(b policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		return err != nil || b.Namespace != pod.Namespace || !selector.Matches(labels.Set(pod.Labels))
	})
	if len(covering) == 0 || p.staysBehind(*pod) {
		return false
	}
	unready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse
	})
	policy := covering[0].Spec.UnhealthyPodEvictionPolicy
	waived := unready && policy != nil && *policy == policyv1.AlwaysAllow
	return len(covering) > 1 || covering[0].Status.DisruptionsAllowed == 0 && !waived
}
