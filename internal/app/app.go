// Package app builds and runs the controller process. The controller has four
// parts that can be turned on separately: pod-network, replacement, workloads
// and surge-evictions. They do not import each other, and this package connects
// them.
//
// "Upstream" in these files means the AWS VPC resource controller, which the
// pod-network part replaces.
package app

import (
	"context"
	"errors"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-k8s/berth/internal/version"
)

// Run runs the controller until ctx ends or it loses its lease. It can be called once in a process.
func Run(ctx context.Context, opts Options) error {
	cfg, err := opts.check()
	logger, logErr := newLogger(opts)
	if err := errors.Join(err, logErr); err != nil {
		return err
	}
	log.SetLogger(logger)
	klog.SetLogger(logger.WithName("client"))
	ctx = logr.NewContext(ctx, logger)
	logger.Info("Starting Berth", "version", version.String())

	p, err := newProcess(cfg, logger)
	if err != nil {
		return err
	}
	defer p.events.Shutdown()
	defer p.gauges().Export(ctx)()
	err = errors.Join(
		p.AddHealthzCheck("health-root-manager-ping", healthz.Ping),
		p.AddHealthzCheck("health-watchdog", p.checkWatchdog),
		p.AddReadyzCheck("ping", healthz.Ping))
	if err != nil {
		return err
	}
	if err := p.addParts(ctx); err != nil {
		return err
	}
	return p.Start(ctx)
}
