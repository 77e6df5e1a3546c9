package app

import (
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/surge"
)

// addSurge adds the Surge controller. Each part that creates Surges calls it,
// and only the first call has any effect.
func (p *process) addSurge() error {
	if p.runsSurge {
		return nil
	}
	p.runsSurge = true
	switch why, err := p.missingCRD("Surge"); {
	case err != nil:
		return err
	case why != "":
		return errors.New(why + ": upgrade the chart, or apply its definitions/berth.dev_surges.yaml")
	}
	moves, err := p.newMoveClients()
	if err != nil {
		return err
	}
	return surge.Setup(p.Manager, surge.Config{
		Client: moves.live, State: moves.watcher, Evict: moves.evict, Watchdog: p.watchdog,
		Events: p.events.NewRecorder(p.GetScheme(), corev1.EventSource{Component: "berth"}),
	})
}
