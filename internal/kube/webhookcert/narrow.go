package webhookcert

import (
	"net/http"
	"path"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// narrowManager limits the cache that cert-controller builds for itself to one
// named object of each resource. cert-controller has no option for that, and
// Berth would otherwise need permission to read every Secret in kube-system.
type narrowManager struct {
	manager.Manager
	// names holds the object's name by resource.
	names map[string]string
}

func (m narrowManager) GetConfig() *rest.Config {
	config := rest.CopyConfig(m.Manager.GetConfig())
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return narrowTransport{next, m.names} })
	return config
}

// narrowTransport adds a field selector on the object's name to each request
// for a whole collection of the named resources.
type narrowTransport struct {
	next  http.RoundTripper
	names map[string]string
}

func (t narrowTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if name, collection := t.names[path.Base(request.URL.Path)]; collection {
		request = request.Clone(request.Context())
		query := request.URL.Query()
		query.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", name).String())
		request.URL.RawQuery = query.Encode()
	}
	return t.next.RoundTrip(request)
}
