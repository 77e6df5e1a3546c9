package app

import (
	"context"
	"net/http"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// fence returns an error unless this process holds Berth's lease with enough
// time left to send a change. A "fenced" client makes such a check before each
// write. Pod network uses its own lock's check instead, which covers both
// leases.
func (p *process) fence(ctx context.Context) error { return p.lock.Admit(ctx) }

// fencedClients returns one client that reads from the cache and one that reads
// from the API server. Both call fence before each write, and fail if it does.
func (p *process) fencedClients(fence func(context.Context) error) (cached, live client.Client, err error) {
	opts := client.Options{HTTPClient: p.fencedBy(fence, apiTimeout), Scheme: p.GetScheme(), Mapper: p.GetRESTMapper()}
	if live, err = client.New(p.GetConfig(), opts); err != nil {
		return nil, nil, err
	}
	opts.Cache = &client.CacheOptions{Reader: p.GetCache()}
	cached, err = client.New(p.GetConfig(), opts)
	return cached, live, err
}

// fencedHTTP returns an HTTP client for the API server that calls p.fence
// before each write. Pass a timeout of 0 if the client will be used for
// watches.
func (p *process) fencedHTTP(timeout time.Duration) *http.Client { return p.fencedBy(p.fence, timeout) }

func (p *process) fencedBy(fence func(context.Context) error, timeout time.Duration) *http.Client {
	next := p.GetHTTPClient().Transport
	if next == nil {
		next = http.DefaultTransport
	}
	return &http.Client{Timeout: timeout, Transport: fencedTransport{next: next, fence: fence}}
}

// fencedTransport calls fence before every request other than a GET, and does
// not send the request if fence fails.
type fencedTransport struct {
	next  http.RoundTripper
	fence func(context.Context) error
}

func (t fencedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return t.next.RoundTrip(request)
	}
	if err := t.fence(request.Context()); err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // Nothing has been read from it.
		}
		return nil, err
	}
	return t.next.RoundTrip(request)
}
