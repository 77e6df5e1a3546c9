package replacement

import (
	"context"
	"sync"
	"time"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/replacement/loadbalancer"
	"github.com/berth-k8s/berth/internal/replacement/preflight"
)

// recentRead shares one read of the API server among the commands of nodes that
// are interrupted together. Otherwise twenty Spot warnings would make twenty
// identical lists just when the first stand-ins are due. The zero value is ready
// for use.
type recentRead[T any] struct {
	mu    sync.Mutex
	value T
	at    time.Time
}

// get returns the value of a read that succeeded in the last few seconds, or else calls read.
func (r *recentRead[T]) get(read func() (T, error)) (T, error) {
	const maxAge = 5 * time.Second
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.at) < maxAge {
		return r.value, nil
	}
	value, err := read()
	if err == nil {
		r.value, r.at = value, time.Now()
	}
	return value, err
}

func (c *Controller) recentBindings(ctx context.Context) ([]loadbalancer.Binding, error) {
	return c.bindings.get(func() ([]loadbalancer.Binding, error) { return preflight.ListBindings(ctx, c.config.Client) })
}

// recentDelay returns the load-balancer delay of an interrupted node.
func (c *Controller) recentDelay(ctx context.Context, spec v1alpha1.NodeReplacementSpec) (time.Duration, error) {
	if spec.LoadBalancerDelay != nil {
		return spec.LoadBalancerDelay.Duration, nil
	}
	delay, err := c.delay.get(func() (preflight.Delay, error) {
		bindings, err := c.recentBindings(ctx)
		if err != nil {
			return preflight.Delay{}, err
		}
		return preflight.LoadBalancerDelay(ctx, c.config.Client, spec, bindings)
	})
	return delay.Duration, err
}
