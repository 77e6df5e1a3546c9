package harness

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/sandbox"
)

// Create creates objects as the admin, and updates each with the API server's
// response.
func (c *Cluster) Create(objects ...client.Object) {
	c.T.Helper()
	for _, object := range objects {
		c.Must(c.Client.Create(c.T.Context(), object))
	}
}

// Delete deletes objects, and does not wait for them to go.
func (c *Cluster) Delete(objects ...client.Object) {
	c.T.Helper()
	for _, object := range objects {
		c.Must(c.Client.Delete(c.T.Context(), object))
	}
}

// Get reads the current version of an object into it. It returns the error
// instead of failing the test, so it can be a check for Eventually.
func (c *Cluster) Get(object client.Object) error {
	return c.Client.Get(c.T.Context(), client.ObjectKeyFromObject(object), object)
}

// Patch applies a JSON merge patch as the admin.
func (c *Cluster) Patch(object client.Object, patch string) {
	c.T.Helper()
	c.Must(c.Client.Patch(c.T.Context(), object, MergePatch(patch)))
}

// MergePatch wraps the text of a JSON merge patch.
func MergePatch(patch string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(patch))
}

// WaitGone waits until there is no object of this name.
func (c *Cluster) WaitGone(object client.Object) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%T %s has gone", object, object.GetName()), func() error {
		err := c.Get(object)
		if err == nil {
			return fmt.Errorf("it has finalizers %q and deletion time %v", object.GetFinalizers(), object.GetDeletionTimestamp())
		}
		return That(apierrors.IsNotFound(err), "%w", err)
	})
}

// AddPod creates a pod.
func (c *Cluster) AddPod(app string, options ...PodOption) *corev1.Pod {
	c.T.Helper()
	pod := c.Pod(app, options...)
	c.Create(pod)
	return pod
}

// Admit creates a pod in a dry run, and returns it as the admission webhooks
// left it.
func (c *Cluster) Admit(app string, options ...PodOption) (*corev1.Pod, error) {
	pod := c.Pod(app, options...)
	return pod, c.Client.Create(c.T.Context(), pod, client.DryRunAll)
}

// Mutates returns an error unless admission adds the named resource to the
// limits of the app's pods.
func (c *Cluster) Mutates(name corev1.ResourceName, app string, options ...PodOption) error {
	pod, err := c.Admit(app, options...)
	if err != nil {
		return err
	}
	limits := pod.Spec.Containers[0].Resources.Limits
	_, asks := limits[name]
	return That(asks, "the pod is admitted without %s, with limits %v", name, limits)
}

// AddPolicy creates a policy, and waits until the webhook applies it.
func (c *Cluster) AddPolicy(app string, groups ...string) *v1beta1.SecurityGroupPolicy {
	c.T.Helper()
	policy := c.Policy(app, groups...)
	c.Create(policy)
	c.Eventually("the webhook applies policy "+app, func() error { return c.Mutates(sandbox.PodENI, app) })
	return policy
}

// SetGroups replaces a policy's groupIds.
func (c *Cluster) SetGroups(policy *v1beta1.SecurityGroupPolicy, groups ...string) {
	c.T.Helper()
	list, err := json.Marshal(groups)
	c.Must(err)
	c.Patch(policy, `{"spec":{"securityGroups":{"groupIds":`+string(list)+`}}}`)
}

// WaitRunning waits until each pod is running, and brings it up to date. A
// simulated kubelet starts a pod only once its ENI or address would carry traffic.
func (c *Cluster) WaitRunning(pods ...*corev1.Pod) {
	c.T.Helper()
	for _, pod := range pods {
		c.Eventually("pod "+pod.Name+" runs", func() error {
			if err := c.Get(pod); err != nil || pod.Status.Phase == corev1.PodRunning {
				return err
			}
			return fmt.Errorf("it is %s on node %q, with annotations %v and events:%s", pod.Status.Phase, pod.Spec.NodeName, pod.Annotations, describe(c.Events(pod)))
		})
	}
}

// Pods lists an app's pods.
func (c *Cluster) Pods(app string) []*corev1.Pod {
	c.T.Helper()
	var list corev1.PodList
	c.Must(c.Client.List(c.T.Context(), &list, client.InNamespace(c.Namespace), client.MatchingLabels{AppLabel: app}))
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods
}

// WaitForPods waits until exactly so many of an app's pods are running and not being deleted, and returns those.
func (c *Cluster) WaitForPods(app string, count int) (running []*corev1.Pod) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%d pods of %s run", count, app), func() error {
		var states []string
		running = slices.DeleteFunc(c.Pods(app), func(pod *corev1.Pod) bool {
			states = append(states, fmt.Sprintf("%s is %s on %q", pod.Name, pod.Status.Phase, pod.Spec.NodeName))
			return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
		})
		return That(len(running) == count, "%d do: %s", len(running), strings.Join(states, "; "))
	})
	return running
}

// NodeObject reads a node's Node.
func (c *Cluster) NodeObject(node sandbox.Node) *corev1.Node {
	c.T.Helper()
	object := &corev1.Node{}
	object.Name = node.Name
	c.Must(c.Get(object))
	return object
}

// Events returns the events about an object, which must have its UID.
func (c *Cluster) Events(object client.Object) []corev1.Event {
	c.T.Helper()
	var list corev1.EventList
	c.Must(c.Client.List(c.T.Context(), &list, client.InNamespace(object.GetNamespace()), client.MatchingFields{"involvedObject.uid": string(object.GetUID())}))
	return list.Items
}

// WaitForEvent waits for an event about an object, with a message that has all the parts.
func (c *Cluster) WaitForEvent(object client.Object, reason string, parts ...string) (found corev1.Event) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%s has a %s event with %q", object.GetName(), reason, parts), func() error {
		events := c.Events(object)
		for _, found = range events {
			if found.Reason == reason && hasAll(found.Message, parts) {
				return nil
			}
		}
		return fmt.Errorf("it has %d others:%s", len(events), describe(events))
	})
	return found
}

func describe(events []corev1.Event) string {
	var text strings.Builder
	for _, event := range events {
		fmt.Fprintf(&text, "\n  %s %s: %s", event.Type, event.Reason, event.Message)
	}
	return text.String()
}
