// Package webhookcert gives the webhooks a serving certificate that is renewed
// automatically.
//
// cert-controller issues and renews the certificate in a Secret, and puts its
// CA in the webhook configurations. Every replica does this without leader
// election. That is safe because, of two writes to the same resource version,
// the API server accepts only one.
package webhookcert

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// configurations is the name of both the MutatingWebhookConfiguration and the
// ValidatingWebhookConfiguration.
const configurations = "berth"

// Keeper keeps the webhook server's certificate current. The certificate is
// stored in a Secret, and is issued for the Service with the same name.
type Keeper struct {
	secret   types.NamespacedName
	webhooks []rotator.WebhookInfo
	// dir is where the Keeper writes tls.crt. cert-controller waits for that file
	// as the sign that the certificate is in use.
	dir      string
	injected chan struct{}
	current  atomic.Pointer[tls.Certificate]
	client   kubernetes.Interface
}

// New returns a Keeper for a Secret, which must exist but may be empty. It
// always puts the CA in the validating configuration. It does so in the
// mutating one only if mutating is true, and otherwise needs no access to that.
func New(secret types.NamespacedName, mutating bool) *Keeper {
	webhooks := []rotator.WebhookInfo{{Name: configurations, Type: rotator.Validating}}
	if mutating {
		webhooks = append(webhooks, rotator.WebhookInfo{Name: configurations, Type: rotator.Mutating})
	}
	return &Keeper{secret: secret, webhooks: webhooks, dir: filepath.Join(os.TempDir(), "berth-"+rand.Text()), injected: make(chan struct{})}
}

// SetupWithManager has the manager run the Keeper and its rotator.
func (k *Keeper) SetupWithManager(ctx context.Context, mgr manager.Manager) (err error) {
	if k.client, err = kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient()); err != nil {
		return err
	}
	if err := k.checkService(ctx); err != nil {
		return err
	}
	names := map[string]string{
		"secrets": k.secret.Name, "mutatingwebhookconfigurations": configurations, "validatingwebhookconfigurations": configurations,
	}
	return errors.Join(mgr.Add(k), rotator.AddRotator(narrowManager{mgr, names}, &rotator.CertRotator{
		SecretKey: k.secret, CertDir: k.dir, IsReady: k.injected, FieldOwner: "berth",
		CAName: "berth-ca", CAOrganization: "Berth", DNSName: k.secret.Name + "." + k.secret.Namespace + ".svc",
		Webhooks: k.webhooks,
	}))
}

// checkService returns an error if the webhooks call the Service of another
// Berth installation. No lease guards the CA, so this process would overwrite
// it, and the API server would stop trusting that installation's webhooks.
func (k *Keeper) checkService(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	list, err := k.client.AdmissionregistrationV1().ValidatingWebhookConfigurations().List(ctx,
		metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", configurations).String()})
	if err != nil {
		return fmt.Errorf("reading the webhook configuration %q: %w", configurations, err)
	}
	for _, configuration := range list.Items {
		for _, hook := range configuration.Webhooks {
			if s := hook.ClientConfig.Service; s != nil && (s.Namespace != k.secret.Namespace || s.Name != k.secret.Name) {
				return fmt.Errorf("--webhook-cert-secret is %s, but webhook %s calls Service %s/%s and would stop trusting it", k.secret, hook.Name, s.Namespace, s.Name)
			}
		}
	}
	return nil
}

// NeedLeaderElection is false, because every replica serves webhooks.
func (*Keeper) NeedLeaderElection() bool { return false }

// Start watches the Secret and loads each new certificate, until ctx ends.
// Mounting the Secret would also work, but updates would be a minute or two
// late.
func (k *Keeper) Start(ctx context.Context) error {
	if err := os.Mkdir(k.dir, 0o700); err != nil {
		return fmt.Errorf("the webhooks' certificate needs a temporary folder: %w", err)
	}
	defer func() { _ = os.RemoveAll(k.dir) }()
	load := func(object any) {
		if err := k.load(object.(*corev1.Secret).Data); err != nil {
			log.FromContext(ctx).Error(err, "Loading the webhooks' certificate", "secret", k.secret)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(k.client.CoreV1().RESTClient(), "secrets", k.secret.Namespace,
			fields.OneTermEqualSelector("metadata.name", k.secret.Name)),
		ObjectType: &corev1.Secret{},
		Handler:    cache.ResourceEventHandlerFuncs{AddFunc: load, UpdateFunc: func(_, object any) { load(object) }},
	})
	informer.RunWithContext(ctx)
	return nil
}

// load starts to serve the certificate in a Secret's data. If the data is empty
// or invalid, the previous certificate stays in use.
func (k *Keeper) load(data map[string][]byte) error {
	if len(data) == 0 {
		return nil
	}
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return err
	}
	k.current.Store(&pair)
	return os.WriteFile(filepath.Join(k.dir, corev1.TLSCertKey), data[corev1.TLSCertKey], 0o600)
}

// Configure has a server present the latest certificate at each handshake.
func (k *Keeper) Configure(config *tls.Config) {
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if pair := k.current.Load(); pair != nil {
			return pair, nil
		}
		return nil, fmt.Errorf("there is no certificate yet in Secret %s", k.secret)
	}
}

// Ready is a readiness check. It passes once there is a certificate that the API server trusts.
func (k *Keeper) Ready(*http.Request) error {
	select {
	case <-k.injected:
		return nil
	default:
		return fmt.Errorf("waiting for a certificate in Secret %s, and for its CA in the webhook configurations %q", k.secret, configurations)
	}
}
