package eviction

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// Configuration is the ValidatingWebhookConfiguration that has the webhook.
	Configuration = "berth"
	// Name is the webhook's, in that configuration.
	Name = "surge.berth.dev"

	// shortestSecret is the length of what NewPath adds, which has 128 random bits.
	shortestSecret = 26
	// gateRetry is how often a write of the secret that has failed is repeated.
	gateRetry = 5 * time.Second
)

// NewPath returns Path with a new secret after it. The API server takes a Service's path only in lower case.
func NewPath() string { return Path + strings.ToLower(rand.Text()) }

// Gate lets only the API server reach the webhook. An admission review carries
// no proof of where it came from, and a forged one would make Berth evict a
// pod. So the webhook's path ends in a secret.
//
// The secret is stored only in the webhook configuration. The chart leaves the
// path out, as it does the CA bundle, so that no upgrade or sync overwrites it.
// Any replica that finds no secret there writes one, and optimistic locking
// lets only one such write succeed. A call to any other path gets 404, on which
// the API server fails open.
type Gate struct {
	Client kubernetes.Interface
	Next   http.Handler

	// path is nil until the configuration has been read, and empty while that has no secret.
	path atomic.Pointer[string]
}

// ServeHTTP implements http.Handler.
func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if want := ptr.Deref(g.path.Load(), ""); want == "" || subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(want)) != 1 {
		requests.WithLabelValues(string(wrongSecret)).Inc()
		http.NotFound(w, r)
		return
	}
	g.Next.ServeHTTP(w, r)
}

// NeedLeaderElection is false, because every replica serves webhooks.
func (*Gate) NeedLeaderElection() bool { return false }

// Ready is a readiness check.
func (g *Gate) Ready(*http.Request) error {
	if g.path.Load() == nil {
		return errors.New("the webhook configuration " + Configuration + " has not been read yet")
	}
	return nil
}

// Start follows the webhook configuration until ctx ends.
func (g *Gate) Start(ctx context.Context) error {
	follow := func(object any) { g.follow(ctx, object.(*registrationv1.ValidatingWebhookConfiguration).DeepCopy()) }
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(g.Client.AdmissionregistrationV1().RESTClient(), "validatingwebhookconfigurations", "",
			fields.OneTermEqualSelector("metadata.name", Configuration)),
		ObjectType: &registrationv1.ValidatingWebhookConfiguration{}, ResyncPeriod: gateRetry,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: follow, UpdateFunc: func(_, object any) { follow(object) }, DeleteFunc: func(any) { g.path.Store(new("")) },
		},
	})
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { informer.RunWithContext(ctx) })
	if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) && g.path.CompareAndSwap(nil, new("")) {
		log.FromContext(ctx).Info("No eviction is held until there is a ValidatingWebhookConfiguration " + Configuration + " with the webhook " + Name)
	}
	return nil
}

// follow takes the secret path from the configuration, or tries to store a new
// one if it has none.
func (g *Gate) follow(ctx context.Context, configuration *registrationv1.ValidatingWebhookConfiguration) {
	path, added := secretPath(configuration)
	if !added {
		g.path.Store(&path)
		return
	}
	// Do not use the new path yet, since another replica's write may win. The
	// watch delivers whichever was stored.
	g.path.Store(new(""))
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	_, err := g.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Update(ctx, configuration, metav1.UpdateOptions{FieldManager: "berth"})
	if err != nil && !apierrors.IsConflict(err) {
		log.FromContext(ctx).Error(err, "No eviction is held, since the webhook cannot be given its secret path")
	}
}

// secretPath returns the webhook's path, or "" if there is no such webhook. It gives a new one to a webhook that has no secret.
func secretPath(configuration *registrationv1.ValidatingWebhookConfiguration) (path string, added bool) {
	for i := range configuration.Webhooks {
		if configuration.Webhooks[i].Name != Name {
			continue
		}
		config := &configuration.Webhooks[i].ClientConfig
		address, err := url.Parse(ptr.Deref(config.URL, ""))
		if err != nil {
			return "", false
		}
		if path = address.Path; config.Service != nil {
			path = ptr.Deref(config.Service.Path, "")
		}
		if secret, ours := strings.CutPrefix(path, Path); ours && len(secret) >= shortestSecret {
			return path, false
		}
		if address.Path = NewPath(); config.Service != nil {
			config.Service.Path = &address.Path
		} else {
			config.URL = new(address.String())
		}
		return address.Path, true
	}
	return "", false
}
