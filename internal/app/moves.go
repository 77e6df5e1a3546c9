package app

import (
	"context"
	"errors"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// moveClients holds the clients with which the replacement and Surge
// controllers watch and evict pods. Every write through them first checks the
// lease.
type moveClients struct {
	live      client.Client
	clientset kubernetes.Interface
	watcher   *state.Watcher
}

func (p *process) newMoveClients() (moveClients, error) {
	fenced := p.fencedHTTP(apiTimeout)
	live, errLive := client.New(p.GetConfig(), client.Options{HTTPClient: fenced, Scheme: p.GetScheme(), Mapper: p.GetRESTMapper()})
	clientset, errClientset := kubernetes.NewForConfigAndClient(p.GetConfig(), fenced)
	watcher, errWatcher := p.watchedState()
	return moveClients{live: live, clientset: clientset, watcher: watcher}, errors.Join(errLive, errClientset, errWatcher)
}

// evict sends an eviction once, with no retries. client-go would otherwise wait
// out the Retry-After of a PodDisruptionBudget's refusal and evict later, when
// Berth's checks are stale.
func (m moveClients) evict(ctx context.Context, eviction *policyv1.Eviction) error {
	// Berth has already decided whether to surge this pod. The annotation tells
	// Berth's own eviction webhook not to hold the eviction.
	eviction = eviction.DeepCopy()
	metav1.SetMetaDataAnnotation(&eviction.ObjectMeta, v1alpha1.SurgeAnnotation, "false")
	request := m.clientset.CoreV1().RESTClient().Post().MaxRetries(0).
		Namespace(eviction.Namespace).Resource("pods").Name(eviction.Name).SubResource("eviction")
	// Put dryRun in the URL too. The API server tells webhooks about a dry run
	// only from there, and a webhook with side effects would otherwise act.
	if eviction.DeleteOptions != nil {
		for _, mode := range eviction.DeleteOptions.DryRun {
			request = request.Param("dryRun", mode)
		}
	}
	return request.Body(eviction).Do(ctx).Error()
}
