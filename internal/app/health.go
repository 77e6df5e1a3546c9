package app

import (
	"context"
	"errors"
	"net/http"

	"github.com/berth-k8s/berth/internal/podnetwork"
)

// These are the names of the VPC resource controller's health checks. Berth
// serves them under /healthz too, so that existing probes keep working.
var (
	webhookChecks = []string{"pod-mutating-webhook", "annotation-validating-webhook", "node-validating-webhook"}
	ledgerChecks  = []string{
		"pod-controller", "custom-pod-controller", "node-controller", "cm-controller", "deploy-controller",
		"node-manager", "resource-manager", "branch-provider", "ipv4-provider", "ipv4-prefix-provider",
		"interface-cleaner", "introspect-controller",
	}
)

// checkWatchdog is the health check for stuck work. It also logs the error,
// because /healthz does not show the reason and the kubelet is about to restart
// the process.
func (p *process) checkWatchdog(r *http.Request) error {
	err := p.watchdog.Check(r)
	if err != nil {
		p.GetLogger().Error(err, "Failing /healthz")
	}
	return err
}

func (p *process) addHealthChecks(network *podnetwork.Network) (err error) {
	for _, name := range webhookChecks {
		err = errors.Join(err, p.AddHealthzCheck("health-"+name, p.GetWebhookServer().StartedChecker()))
	}
	for _, name := range ledgerChecks {
		err = errors.Join(err, p.AddHealthzCheck("health-"+name, func(r *http.Request) error {
			ctx, cancel := context.WithTimeout(r.Context(), seconds(p.cfg.HealthSeconds))
			defer cancel()
			return network.Responsive(ctx)
		}))
	}
	return err
}
