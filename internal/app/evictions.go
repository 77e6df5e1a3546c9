package app

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-k8s/berth/internal/surge/eviction"
)

// addEvictions adds the surge-evictions part: a webhook that holds an eviction
// until a Surge has started a pod to take over.
func (p *process) addEvictions(ctx context.Context) error {
	if err := errors.Join(p.addSurge(), p.serveWebhooks(ctx)); err != nil {
		return err
	}
	watcher, err := p.watchedState()
	if err != nil {
		return err
	}
	// This client may write without the lease, because standby replicas serve the
	// webhook and create Surges too. That is safe: only the leader acts on a
	// Surge.
	hook := eviction.New(eviction.Config{
		Client: p.live, State: watcher.Get, LongestHold: p.cfg.EvictionHold,
		Events: p.events.NewRecorder(p.GetScheme(), corev1.EventSource{Component: "berth"}),
	})
	gate := &eviction.Gate{Client: p.clientset, Next: &admission.Webhook{Handler: hook}}
	p.GetWebhookServer().Register(eviction.Path, gate)
	return errors.Join(p.Add(hook), p.Add(gate), p.AddReadyzCheck("evictions", hook.Ready), p.AddReadyzCheck("eviction-secret", gate.Ready))
}
