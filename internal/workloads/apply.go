package workloads

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// parallelPatches is how many of one Workload's pods are patched at once.
const parallelPatches = 8

// apply carries out a plan, and stops at the first failure. It returns the Deployment as it is afterwards, or nil if there is none.
func (c *Controller) apply(ctx context.Context, o *observation, p *plan, m *memory) (*appsv1.Deployment, error) {
	d := o.deployment
	var patches errgroup.Group
	patches.SetLimit(parallelPatches)
	for _, m := range p.marks {
		value := "null"
		if m.cost != noMark {
			value = fmt.Sprintf(`"%d"`, m.cost)
		}
		patches.Go(func() error { return c.annotate(ctx, m.pod, corev1.PodDeletionCost, value) })
	}
	if err := patches.Wait(); err != nil {
		return d, err
	}
	if p.spec != nil {
		written, err := c.writeDeployment(ctx, o, p)
		if err != nil {
			return d, err
		}
		if written != nil {
			d = written
			c.reportWrite(o, p, written)
		}
	}
	for _, set := range p.clearMinReady {
		_, err := c.Kube.AppsV1().ReplicaSets(set.Namespace).Patch(ctx, set.Name, types.MergePatchType, []byte(`{"spec":{"minReadySeconds":0}}`), metav1.PatchOptions{})
		if client.IgnoreNotFound(err) != nil {
			return d, fmt.Errorf("clear minReadySeconds of ReplicaSet %s: %w", set.Name, err)
		}
	}
	for _, s := range p.shrink {
		if err := c.shrinkSet(ctx, s); err != nil {
			return d, err
		}
	}
	if p.staleSet != nil {
		if err := c.correctStaleSet(ctx, p.staleSet); err != nil {
			return d, err
		}
	}
	for _, pod := range p.evict {
		if err := c.evict(ctx, pod, p.survey.revision.selector); err != nil {
			return d, fmt.Errorf("evict pod %s from node %s: %w", pod.Name, pod.Spec.NodeName, err)
		}
	}
	for _, pod := range p.recreate {
		// The resource version keeps this from evicting a pod that has been scheduled meanwhile.
		if err := c.evictPod(ctx, pod, &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}, "Evicted a Pending pod, so that the scheduler looks again"); err != nil {
			return d, fmt.Errorf("evict the Pending pod %s: %w", pod.Name, err)
		}
	}
	c.annotateForAutoscaler(ctx, o, m)
	return d, nil
}

// annotate sets an annotation on a pod. The value is JSON, so null removes the annotation.
func (c *Controller) annotate(ctx context.Context, pod *corev1.Pod, key, value string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, key, value)
	if _, err := c.Kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("set the annotation %s on pod %s: %w", key, pod.Name, err)
	}
	return nil
}

// writeDeployment returns the Deployment that it created or updated, or nil if that was already as planned.
func (c *Controller) writeDeployment(ctx context.Context, o *observation, p *plan) (written *appsv1.Deployment, err error) {
	api := c.Kube.AppsV1().Deployments(o.workload.Namespace)
	d, err := revise(o.workload, o.deployment, p.spec, p.record)
	if d == nil {
		return nil, err
	}
	if o.deployment == nil {
		written, err = api.Create(ctx, d, metav1.CreateOptions{})
		return written, deploymentWriteError(err)
	}
	// Most conflicts are with a write of the Deployment's status, which leaves the plan valid. In a
	// large rollout those come so often that starting the pass again might never get a write through.
	err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if written, err = api.Update(ctx, d, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
			return err
		}
		fresh, getErr := api.Get(ctx, d.Name, metav1.GetOptions{})
		if getErr != nil || fresh.UID != d.UID || fresh.Generation != d.Generation || !metav1.IsControlledBy(fresh, o.workload) {
			return errChanged
		}
		if d, getErr = revise(o.workload, fresh, p.spec, p.record); d == nil {
			return errors.Join(errChanged, getErr)
		}
		return err
	})
	return written, deploymentWriteError(err)
}

func deploymentWriteError(err error) error {
	switch {
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err):
		return errors.Join(errChanged, err)
	case err != nil:
		return fmt.Errorf("write the Deployment: %w", err)
	}
	return nil
}

// deleteDeployment does nothing if the Deployment is nil.
func (c *Controller) deleteDeployment(ctx context.Context, d *appsv1.Deployment) error {
	if d == nil || d.DeletionTimestamp != nil {
		return nil
	}
	err := c.Kube.AppsV1().Deployments(d.Namespace).Delete(ctx, d.Name, metav1.DeleteOptions{
		Preconditions: metav1.NewUIDPreconditions(string(d.UID)), PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete the Deployment: %w", err)
	}
	return nil
}

// shrinkSet lowers a ReplicaSet's replicas, on condition that Kubernetes has not changed them since they were read.
func (c *Controller) shrinkSet(ctx context.Context, s shrink) error {
	patch := fmt.Appendf(nil, `[{"op":"test","path":"/spec/replicas","value":%d},{"op":"replace","path":"/spec/replicas","value":%d}]`, replicasOf(s.set), s.replicas)
	_, err := c.Kube.AppsV1().ReplicaSets(s.set.Namespace).Patch(ctx, s.set.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
	// The API server answers a failed test with Invalid and no causes. A refusal by an admission policy has one.
	var status *apierrors.StatusError
	switch {
	case apierrors.IsNotFound(err), apierrors.IsInvalid(err) && errors.As(err, &status) && (status.ErrStatus.Details == nil || len(status.ErrStatus.Details.Causes) == 0):
		return errors.Join(errChanged, err)
	case err != nil:
		return fmt.Errorf("scale ReplicaSet %s down: %w", s.set.Name, err)
	}
	return nil
}

func (c *Controller) correctStaleSet(ctx context.Context, set *appsv1.ReplicaSet) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:"%d"}}}`, set.ResourceVersion, desiredReplicasAnnotation, replicasOf(set))
	_, err := c.Kube.AppsV1().ReplicaSets(set.Namespace).Patch(ctx, set.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		return errors.Join(errChanged, err)
	case err != nil:
		return fmt.Errorf("correct ReplicaSet %s: %w", set.Name, err)
	}
	c.Log.Info("Corrected an annotation that would hold up a rollout", "replicaSet", client.ObjectKeyFromObject(set))
	return nil
}

// evict removes a pod whose node has left, unless a PodDisruptionBudget forbids that for now.
func (c *Controller) evict(ctx context.Context, pod *corev1.Pod, selector map[string]string) error {
	// The cache of nodes may be behind that of pods, so ask the API server whether the node has really left.
	node, err := c.Kube.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
	if client.IgnoreNotFound(err) != nil || err == nil && labels.SelectorFromValidatedSet(selector).Matches(labels.Set(node.Labels)) {
		return err
	}
	return c.evictPod(ctx, pod, metav1.NewUIDPreconditions(string(pod.UID)), "Evicted a pod whose node has left")
}

// evictPod makes one attempt, and logs the message if it works. A refusal is no error, since a later pass tries again.
func (c *Controller) evictPod(ctx context.Context, pod *corev1.Pod, preconditions *metav1.Preconditions, message string) error {
	// The typed client would sleep on a refusal, for as long as the server suggests.
	err := c.Kube.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(&policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: preconditions},
	}).Do(ctx).Error()
	switch {
	case err == nil:
		c.Log.Info(message, "pod", client.ObjectKeyFromObject(pod), "node", pod.Spec.NodeName)
	case !apierrors.IsTooManyRequests(err) && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
		return err
	}
	return nil
}
