package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/cleanup"
	"github.com/berth-k8s/berth/internal/version"
)

// CleanUp implements berth cleanup: it removes what the pod-network part has
// left behind, and gives up when ctx ends. It validates opts first, and then
// calls connect for the cluster's configuration. The report is nil if the
// clean-up could not begin.
func CleanUp(ctx context.Context, opts Options, connect func() (*rest.Config, client.Options, error), progress func(string)) (*cleanup.Report, error) {
	opts.Parts = []string{podNetworkPart}
	cfg, err := opts.check()
	if err != nil {
		return nil, err
	}
	restConfig, clientOptions, err := connect()
	if err != nil {
		return nil, err
	}
	// The lease client has no timeout, which would cut its watch short. The lock
	// sets deadlines on its other requests itself.
	timeout := cmp.Or(restConfig.Timeout, apiTimeout)
	restConfig.UserAgent, restConfig.Timeout = "berth/"+version.String(), 0
	leases, errLeases := coordinationv1.NewForConfig(restConfig)
	transport, errTransport := rest.TransportFor(restConfig)
	if err := errors.Join(errLeases, errTransport); err != nil {
		return nil, fmt.Errorf("connecting to the API server: %w", err)
	}
	lock := cleanup.NewLock(leases, cfg.timing)
	clientOptions.HTTPClient = &http.Client{Timeout: timeout, Transport: fencedTransport{next: transport, fence: lock.Admit}}
	fenced, err := client.New(restConfig, clientOptions)
	if err != nil {
		return nil, fmt.Errorf("connecting to the API server: %w", err)
	}
	ec2, err := cloud.New(ctx, (&process{cfg: cfg}).cloudOptions(lock.Admit))
	if err != nil {
		return nil, err
	}
	return cleanup.Run(logr.NewContext(ctx, logr.Discard()), cleanup.Config{
		Lock: lock, Leases: leases, Timing: cfg.timing, Client: fenced, EC2: ec2, Cluster: cfg.ClusterName,
		BranchCooldown: cfg.BranchCooldown, AddressCooldown: cfg.AddressCooldown, Progress: progress,
	})
}
