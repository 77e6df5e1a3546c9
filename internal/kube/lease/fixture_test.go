package lease_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/kube/lease"
)

const shared, upstream = "shared", "ip-10-0-0-1_upstream"

var (
	// timing is upstream's, under which no change waits for a renewal.
	timing   = lease.Timing{Duration: 30 * time.Second, RenewDeadline: 15 * time.Second, RetryPeriod: 5 * time.Second}
	defaults = lease.Timing{Duration: 17 * time.Second, RenewDeadline: 15 * time.Second, RetryPeriod: 5 * time.Second}
)

// server stores Leases. Unlike client-go's fake it checks resource versions, on which elections rest.
type server struct {
	mu      sync.Mutex
	leases  map[string]*coordinationv1.Lease
	version int
	watches []*watch.RaceFreeFakeWatcher
}

func newServer() *server { return &server{leases: map[string]*coordinationv1.Lease{}} }

func (s *server) store(l *coordinationv1.Lease) *coordinationv1.Lease {
	s.version++
	l = l.DeepCopy()
	l.ResourceVersion = strconv.Itoa(s.version)
	s.leases[l.Name] = l
	for _, w := range s.watches {
		w.Modify(l)
	}
	return l.DeepCopy()
}

// renew writes the shared lease as another program would, whose clock may be behind.
func (s *server) renew(holder string, behind time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: shared}, Spec: coordinationv1.LeaseSpec{
		HolderIdentity: &holder, LeaseDurationSeconds: new(int32(30)), RenewTime: &metav1.MicroTime{Time: time.Now().Add(-behind)},
	}})
}

func (s *server) renewFor(d time.Duration, holder string, behind time.Duration) {
	for range d / timing.RetryPeriod {
		s.renew(holder, behind)
		pass(timing.RetryPeriod)
	}
}

func (s *server) wantHolder(t *testing.T, want string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	var got string
	if l := s.leases[shared]; l != nil {
		got = ptr.Deref(l.Spec.HolderIdentity, "")
	}
	if got != want {
		t.Fatalf("the holder is %q, want %q", got, want)
	}
}

// link is one process's way to the server.
type link struct {
	coordinationclient.LeaseInterface
	*server
	// down fails every request, noRenewals those that name a holder, and noWatch those for a watch.
	down, noRenewals, noWatch atomic.Bool
	// cutOff is the name of a Lease for which the link is down.
	cutOff atomic.Value
	// loseReply fails the next write after it has been stored.
	loseReply atomic.Bool
	// latency is how long the reply to a write takes.
	latency  atomic.Int64
	requests atomic.Int32
}

var errDown = errors.New("unreachable")

func (c *link) Leases(string) coordinationclient.LeaseInterface { return c }

func (c *link) Get(_ context.Context, name string, _ metav1.GetOptions) (*coordinationv1.Lease, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests.Add(1)
	switch {
	case c.down.Load(), c.cutOff.Load() == name:
		return nil, errDown
	case c.leases[name] == nil:
		return nil, apierrors.NewNotFound(coordinationv1.Resource("leases"), name)
	}
	return c.leases[name].DeepCopy(), nil
}

func (c *link) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests.Add(1)
	if c.down.Load() || c.noWatch.Load() {
		return nil, errDown
	}
	w := watch.NewRaceFreeFake()
	c.watches = append(c.watches, w)
	return w, nil
}

func (c *link) Create(ctx context.Context, l *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return c.Update(ctx, l, metav1.UpdateOptions{})
}

func (c *link) Update(_ context.Context, l *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	defer time.Sleep(time.Duration(c.latency.Load()))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests.Add(1)
	var version string
	if old := c.leases[l.Name]; old != nil {
		version = old.ResourceVersion
	}
	switch {
	case c.down.Load(), c.cutOff.Load() == l.Name, c.noRenewals.Load() && ptr.Deref(l.Spec.HolderIdentity, "") != "":
		return nil, errDown
	case version != l.ResourceVersion:
		return nil, apierrors.NewConflict(coordinationv1.Resource("leases"), l.Name, errors.New("changed"))
	case c.loseReply.Swap(false):
		c.store(l)
		return nil, errDown
	}
	return c.store(l), nil
}

// process runs a lock until the test ends. Its work takes windDown to stop.
type process struct {
	*lease.Lock
	t        *testing.T
	stop     context.CancelFunc
	sessions atomic.Int32
	working  atomic.Bool
}

func start(t *testing.T, held *lease.Lock, windDown time.Duration) *process {
	ctx, stop := context.WithCancel(logr.NewContext(t.Context(), logr.Discard()))
	p := &process{Lock: held, t: t, stop: stop}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := held.Run(ctx, func(ctx context.Context) error {
			p.sessions.Add(1)
			p.working.Store(true)
			defer p.working.Store(false)
			<-ctx.Done()
			time.Sleep(windDown)
			return nil
		}); err != nil {
			t.Error(err)
		}
	})
	synctest.Wait()
	return p
}

func (p *process) wantActing(session int32) {
	p.t.Helper()
	if err := p.Admit(p.t.Context()); err != nil || !p.working.Load() || p.sessions.Load() != session {
		p.t.Fatalf("working %v in session %d, fence %v; want to act in session %d", p.working.Load(), p.sessions.Load(), err, session)
	}
}

func (p *process) wantFenced() {
	p.t.Helper()
	if p.Held() || p.Admit(p.t.Context()) == nil {
		p.t.Fatal("the process may still act")
	}
}

func (p *process) wantIdle() {
	p.t.Helper()
	if p.wantFenced(); p.working.Load() {
		p.t.Fatal("work is running")
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
