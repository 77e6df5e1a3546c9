// Package dryrun finds out whether admission would refuse the annotations that Berth writes on pods, as the
// validating webhook of AWS's controller does. Berth can serve no pod then, so it must leave the lease to one that can.
package dryrun

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// controlAnnotation is one that no program reads. If it is refused too, the refusal is not aimed at pod network's
// annotations.
const controlAnnotation = "berth.dev/dry-run"

// sampleTTL is how long the chosen pods are reused. Choosing is costly, because the API server may read many pods to
// find one in another namespace.
const sampleTTL = time.Minute

var errNoPods = errors.New("the cluster has no pod to try")

// prober makes the dry runs. It is for one goroutine.
type prober struct {
	client client.Client
	// accepted is the pod on which the last dry run passed. While that pod exists, a probe takes only one request.
	accepted *client.ObjectKey
	sample   []client.ObjectKey
	sampled  time.Time
}

// probe returns the API server's words if the annotation is refused, and "" if it is not. An error means that it cannot tell.
func (p *prober) probe(ctx context.Context) (refusal string, err error) {
	if p.accepted != nil {
		if p.patch(ctx, *p.accepted, vpc.PodENI) == nil {
			return "", nil
		}
		p.accepted, p.sample = nil, nil
	}
	if len(p.sample) > 0 && time.Since(p.sampled) < sampleTTL {
		if refusal, err = p.trySample(ctx); !apierrors.IsNotFound(err) {
			return refusal, err
		}
	}
	if p.sample, err = p.choosePods(ctx); err != nil {
		return "", err
	}
	p.sampled = time.Now()
	return p.trySample(ctx)
}

// choosePods picks pods from two namespaces, so that an admission rule for one namespace cannot stop pod network for
// all of them. Webhooks often skip kube-system, so a pod from there is picked only if there is no other.
func (p *prober) choosePods(ctx context.Context) ([]client.ObjectKey, error) {
	const namespace = "metadata.namespace"
	elsewhere := fields.OneTermNotEqualSelector(namespace, metav1.NamespaceSystem)
	first, err := p.onePod(ctx, elsewhere)
	if err != nil {
		return nil, err
	}
	next := fields.OneTermEqualSelector(namespace, metav1.NamespaceSystem)
	if len(first) > 0 {
		next = fields.AndSelectors(elsewhere, fields.OneTermNotEqualSelector(namespace, first[0].Namespace))
	}
	second, err := p.onePod(ctx, next)
	if err != nil {
		return nil, err
	}
	return append(first, second...), nil
}

// onePod returns one pod or none.
func (p *prober) onePod(ctx context.Context, selector fields.Selector) ([]client.ObjectKey, error) {
	pods := &metav1.PartialObjectMetadataList{}
	pods.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
	if err := p.client.List(ctx, pods, client.MatchingFieldsSelector{Selector: selector}, client.Limit(1)); err != nil {
		return nil, fmt.Errorf("looking for a pod: %w", err)
	}
	if len(pods.Items) == 0 {
		return nil, nil
	}
	return []client.ObjectKey{client.ObjectKeyFromObject(&pods.Items[0])}, nil
}

func (p *prober) trySample(ctx context.Context) (refusal string, err error) {
	if len(p.sample) == 0 {
		return "", errNoPods
	}
	for _, pod := range p.sample {
		err := p.patch(ctx, pod, vpc.PodENI)
		if err == nil && pod.Namespace != metav1.NamespaceSystem {
			p.accepted = &pod
		}
		if !isRefusal(err) {
			return "", err
		}
	}
	return p.confirm(ctx, p.sample[0])
}

// confirm checks that the refusal is about Berth's annotation, and not about any change to the pod. It tries
// controlAnnotation, and then Berth's again in case a general refusal has just been lifted.
func (p *prober) confirm(ctx context.Context, pod client.ObjectKey) (refusal string, err error) {
	if err := p.patch(ctx, pod, controlAnnotation); isRefusal(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	if err = p.patch(ctx, pod, vpc.PodENI); isRefusal(err) {
		return err.Error(), nil
	}
	return "", err
}

// patch sets an annotation to an empty list of ENIs, which no served pod has, so that it is always a change.
func (p *prober) patch(ctx context.Context, pod client.ObjectKey, annotation string) error {
	target := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"[]"}}}`, annotation)
	return p.client.Patch(ctx, target, client.RawPatch(types.MergePatchType, patch), client.DryRunAll)
}

// isRefusal reports whether err has a status code that webhooks and admission policies deny with. A webhook that cannot
// be reached gives 500, which does not count.
func isRefusal(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	return code == http.StatusBadRequest || code == http.StatusForbidden || code == http.StatusUnprocessableEntity
}
