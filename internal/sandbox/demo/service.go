package demo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// serviceAndBudget returns a Service for a Deployment, and a budget of minAvailable: 1.
func serviceAndBudget(app *appsv1.Deployment) []client.Object {
	named, selector := metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name}, app.Spec.Selector
	return []client.Object{
		&corev1.Service{ObjectMeta: named, Spec: corev1.ServiceSpec{Selector: selector.MatchLabels, Ports: []corev1.ServicePort{{Port: 80}}}},
		&policyv1.PodDisruptionBudget{ObjectMeta: named, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector, MinAvailable: new(intstr.FromInt32(1))}},
	}
}

// checkMove returns an error unless the pod had a stand-in, the Service always
// had a ready endpoint, and the old pod kept its labels and owners.
func (s *show) checkMove(seen *appWatch, fewest int) error {
	s.say("   The fewest ready endpoints, in %d changes to the Service's EndpointSlices: %d.", seen.changes, fewest)
	if fewest == 0 {
		return errors.New("the Service was left with no ready endpoint")
	}
	if seen.move.standIns == 0 {
		return errors.New("the pod had no stand-in")
	}
	if seen.move.oldEdited {
		return errors.New("the serving pod's labels or owners were changed")
	}
	return nil
}

// appWatch follows one Service's EndpointSlices, its pods and the
// NodeReplacements, and holds the latest state of each.
type appWatch struct {
	endpoints, replacements, pods watch.Interface
	// answers brings what the API server has said to a caller's evictions. It may be nil.
	answers <-chan string
	// bySlice holds the node of each ready endpoint.
	bySlice map[string][]string
	changes int
	status  v1alpha1.NodeReplacementStatus
	move    move
}

// watch follows the Service and the pods of an app that is about to be created. Call stop afterwards.
func (s *show) watch(ctx context.Context, app string) (*appWatch, error) {
	w, inNamespace := &appWatch{bySlice: map[string][]string{}}, client.InNamespace(namespace)
	fromCache := func() client.ListOption { return &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}} }
	var errEndpoints, errReplacements, errPods error
	w.endpoints, errEndpoints = s.sandbox.Client.Watch(ctx, &discoveryv1.EndpointSliceList{}, fromCache(), inNamespace, client.MatchingLabels{discoveryv1.LabelServiceName: app})
	w.replacements, errReplacements = s.sandbox.Client.Watch(ctx, &v1alpha1.NodeReplacementList{}, fromCache())
	w.pods, errPods = s.sandbox.Client.Watch(ctx, &corev1.PodList{}, fromCache(), inNamespace, client.MatchingLabels{"app": app})
	if err := errors.Join(errEndpoints, errReplacements, errPods); err != nil {
		w.stop()
		return nil, fmt.Errorf("watch the cluster: %w", err)
	}
	return w, nil
}

func (w *appWatch) stop() {
	for _, watcher := range []watch.Interface{w.endpoints, w.replacements, w.pods} {
		if watcher != nil {
			watcher.Stop()
		}
	}
}

// ready returns the node of each ready endpoint, sorted.
func (w *appWatch) ready() []string {
	return slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(w.bySlice))...)))
}

// next takes in one event, and returns the step of the pod's move that it shows, if any.
func (w *appWatch) next(ctx context.Context) (step string, _ error) {
	var event watch.Event
	select {
	case event = <-w.endpoints.ResultChan():
	case event = <-w.replacements.ResultChan():
	case event = <-w.pods.ResultChan():
	case answer := <-w.answers:
		return answer, nil
	case <-ctx.Done():
	}
	switch object := event.Object.(type) {
	case *v1alpha1.NodeReplacement:
		w.status = object.Status
	case *corev1.Pod:
		step = w.move.observe(object, event.Type == watch.Deleted)
	case *discoveryv1.EndpointSlice:
		w.changes++
		delete(w.bySlice, object.Name)
		for _, endpoint := range object.Endpoints {
			if event.Type != watch.Deleted && ptr.Deref(endpoint.Conditions.Ready, true) {
				w.bySlice[object.Name] = append(w.bySlice[object.Name], ptr.Deref(endpoint.NodeName, ""))
			}
		}
	default:
		return "", errors.Join(errors.New("a watch ended"), context.Cause(ctx))
	}
	return step, nil
}
