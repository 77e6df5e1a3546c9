package workloads

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// observation is everything that a plan depends on.
type observation struct {
	workload *v1alpha1.Workload
	settings settings
	// specID changes with the Workload's spec, and with its ConfigMaps and Secrets if it follows those.
	specID string
	// deployment is nil unless one exists that the Workload controls or may adopt.
	deployment *appsv1.Deployment
	// sets are the Deployment's ReplicaSets, oldest first, and pods are their pods that are neither finished nor terminating.
	sets []*appsv1.ReplicaSet
	pods []*corev1.Pod
	// occupied names the nodes that have a pod of the Workload, even one that is terminating.
	occupied sets.Set[string]
	// nodes are all of the cluster's, newest first.
	nodes []*corev1.Node

	// wanted is the template that the Workload asks for. If that cannot be applied it is nil, and one of the errors says why.
	wanted                   *revision
	preconditionErr, syncErr error
	// applied is the template that the Deployment has, or nil if there is none. It is the same as wanted if they have one hash.
	applied *revision

	now time.Time
	// recheck is how soon something that no watch shows must be read again, or 0.
	recheck time.Duration
}

// revision is one pod template, with the nodes on which it can run.
type revision struct {
	template *corev1.PodTemplateSpec
	// selector holds the labels of the nodes that should have the pod.
	selector map[string]string
	// set is nil until Kubernetes has created the template's ReplicaSet.
	set *appsv1.ReplicaSet
	// room has an entry for each matching node that does not have the template's pod yet.
	room map[string]room
}

func (r *revision) owns(pod *corev1.Pod) bool {
	return r.set != nil && pods.Controller(pod) == r.set.UID
}

// observe reads all that the pass needs. It returns an error only if the pass should be repeated without writing a status.
func (c *Controller) observe(ctx context.Context, w *v1alpha1.Workload, malformed error, m *memory) (*observation, error) {
	o := &observation{workload: w, settings: settingsOf(&w.Spec), syncErr: malformed}
	// The pods are read before the ReplicaSets, so that the ReplicaSet of every pod is known.
	labelled := c.scopeOf(w.Namespace).podsOf(w)
	foreign, err := c.readDeployment(ctx, o)
	if err != nil {
		return nil, err
	}
	if foreign {
		o.syncErr = fmt.Errorf("a Deployment named %s exists, and does not belong to this Workload", w.Name)
	}
	o.occupied = occupiedNodes(labelled)
	o.pods = slices.DeleteFunc(labelled, func(pod *corev1.Pod) bool { return !pods.Live(pod) || o.setOf(pod) == nil })
	if o.nodes, err = c.listNodes(ctx); err != nil {
		return nil, err
	}

	configDigest, missing, err := c.checkReferences(ctx, w, &m.references)
	if err != nil {
		return nil, err
	}
	o.preconditionErr, o.specID = missing, fmt.Sprintf("%s/%d/%s", w.UID, w.Generation, configDigest)
	if w.Spec.Rollout.OnConfigChange {
		o.recheck = time.Until(m.references.validUntil)
	}

	o.chooseRevisions(configDigest)
	if o.wanted != nil && o.applied != nil && o.wanted != o.applied {
		// A rollout may begin with changes to pods, so learn first whether the API server would take the template.
		if err := c.dryRunTemplate(ctx, o); transient(err) {
			return nil, err
		} else if err != nil {
			o.wanted, o.syncErr = nil, err
		}
	}
	if err := c.judgeRoom(ctx, o, m); err != nil {
		return nil, err
	}
	o.now = time.Now()
	return o, nil
}

// readDeployment fills in the Deployment and its ReplicaSets, or reports that its name is taken by another's. They are read
// from the API server, because a cache could lack the last pass's writes, and a plan would then repeat or undo them.
func (c *Controller) readDeployment(ctx context.Context, o *observation) (foreign bool, err error) {
	w := o.workload
	d, err := c.getDeployment(ctx, w)
	if d == nil {
		return false, err
	}
	if !metav1.IsControlledBy(d, w) {
		if !orphaned(d, w.Name) {
			return true, nil
		}
		// The cache may not show yet that this very Workload is being deleted with --cascade=orphan. Adopting
		// the Deployment back would then have the garbage collector delete it.
		live, err := c.Dynamic.Resource(Resource).Namespace(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		if client.IgnoreNotFound(err) != nil {
			return false, fmt.Errorf("get the Workload: %w", err)
		}
		if err != nil || live.GetUID() != w.UID || live.GetDeletionTimestamp() != nil {
			return false, errChanged
		}
	}
	list, err := c.Kube.AppsV1().ReplicaSets(w.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selectorFor(w.Name))})
	if err != nil {
		return false, fmt.Errorf("list ReplicaSets: %w", err)
	}
	o.deployment = d
	for i := range list.Items {
		if metav1.IsControlledBy(&list.Items[i], d) {
			o.sets = append(o.sets, &list.Items[i])
		}
	}
	slices.SortFunc(o.sets, func(a, b *appsv1.ReplicaSet) int { return oldestFirst(a, b) })
	return false, nil
}

// getDeployment returns the Deployment that has the Workload's name, whoever owns it, or nil.
func (c *Controller) getDeployment(ctx context.Context, w *v1alpha1.Workload) (*appsv1.Deployment, error) {
	d, err := c.Kube.AppsV1().Deployments(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("get the Deployment: %w", err)
	}
	return d, nil
}

func (c *Controller) listNodes(ctx context.Context) ([]*corev1.Node, error) {
	var list corev1.NodeList
	if err := c.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	nodes := make([]*corev1.Node, len(list.Items))
	for i := range list.Items {
		nodes[i] = &list.Items[i]
	}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	return nodes, nil
}

// chooseRevisions fills in wanted and applied, all but their room.
func (o *observation) chooseRevisions(configDigest string) {
	w, d := o.workload, o.deployment
	if d != nil {
		o.applied = &revision{template: &d.Spec.Template, selector: d.Spec.Template.Spec.NodeSelector, set: latestSet(d, o.sets)}
	}
	if o.preconditionErr != nil || o.syncErr != nil {
		return
	}
	template, err := templateFor(w, d, configDigest)
	if err != nil {
		o.syncErr = err
		return
	}
	o.wanted = &revision{template: template, selector: w.Spec.NodeSelector}

	// running is the template of the pods that already have the wanted hash. An edited Deployment is no evidence of that.
	var running *corev1.PodTemplateSpec
	sameHash := d != nil && hashOf(&d.Spec.Template) == hashOf(template)
	if sameHash && !edited(d) {
		running, o.wanted.set = o.applied.template, o.applied.set
	} else if set := find(o.activeSets(), func(set *appsv1.ReplicaSet) bool { return hashOf(&set.Spec.Template) == hashOf(template) }); set != nil {
		running, o.wanted.set = &set.Spec.Template, set
	}
	var excluded []string
	if !o.settings.maySurge() {
		for _, set := range o.activeSets() {
			excluded = append(excluded, hashOf(&set.Spec.Template))
		}
	}
	finishTemplate(template, running, excluded)
	if sameHash {
		o.applied = o.wanted
	}
}

func (c *Controller) dryRunTemplate(ctx context.Context, o *observation) error {
	d := o.deployment.DeepCopy()
	// Without a resource version, a write of the Deployment's status cannot make this conflict.
	d.Spec.Template, d.ResourceVersion = *o.wanted.template, ""
	_, err := c.Kube.AppsV1().Deployments(d.Namespace).Update(ctx, d, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
	return deploymentWriteError(err)
}

// activeSets returns the ReplicaSets that should have pods.
func (o *observation) activeSets() []*appsv1.ReplicaSet {
	return slices.DeleteFunc(slices.Clone(o.sets), func(set *appsv1.ReplicaSet) bool { return replicasOf(set) == 0 })
}

// setOf returns the pod's ReplicaSet, or nil if it is not the Workload's. Anyone can give a pod the Workload's label.
func (o *observation) setOf(pod *corev1.Pod) *appsv1.ReplicaSet {
	owner := pods.Controller(pod)
	return find(o.sets, func(set *appsv1.ReplicaSet) bool { return set.UID == owner })
}

func oldestFirst(a, b metav1.Object) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), strings.Compare(a.GetName(), b.GetName()))
}
