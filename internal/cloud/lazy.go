package cloud

import (
	"context"
	"regexp"
	"sync"
)

// Lazy makes a Client when one is first needed, so that a process which never needs AWS needs no AWS settings.
type Lazy struct {
	Options Options

	mu     sync.Mutex
	client *Client
}

// regionOfZone matches the region in us-east-1a, us-gov-west-1b or us-west-2-lax-1a.
var regionOfZone = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-[0-9]+`)

// InZone returns the Client, and creates it on the first call. If no region is
// configured, it uses the region of zone. Later calls ignore zone, since a
// cluster is in one region.
func (l *Lazy) InZone(ctx context.Context, zone string) (_ *Client, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.client == nil {
		opts := l.Options
		opts.FallbackRegion = regionOfZone.FindString(zone)
		l.client, err = New(ctx, opts)
	}
	return l.client, err
}
