package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/process"
)

// subject names a controller that can be measured: Berth, or upstream, which is
// the AWS VPC resource controller.
type subject string

const (
	berth    subject = "berth"
	upstream subject = "upstream"
)

// controller is one replica of either subject. It can be launched again after it ends.
type controller interface {
	Launch() error
	WaitReady(context.Context) error
	Stop(context.Context) error
	Kill()
	PID() int
	// Err is nil unless the process ended without being told to.
	Err() error
	Addresses() sandbox.Addresses
}

// newController returns a replica that is not yet launched.
func (l *testbed) newController(s subject, flags ...string) (c controller, err error) {
	if s == upstream {
		c, err = l.newUpstream(flags)
	} else {
		c, err = l.NewController(sandbox.ControllerOptions{Binary: l.options.berth, Flags: slices.Concat(flags, l.options.berthFlags)})
	}
	if err != nil {
		return nil, fmt.Errorf("prepare %s: %w", s, err)
	}
	l.controllers = append(l.controllers, c)
	return c, nil
}

// start launches a new replica and gives it the webhooks.
func (l *testbed) start(ctx context.Context, s subject, flags ...string) (controller, error) {
	c, err := l.newController(s, flags...)
	if err != nil {
		return nil, err
	}
	return c, l.launch(ctx, c)
}

func (l *testbed) launch(ctx context.Context, c controller) error {
	if err := c.Launch(); err != nil {
		return err
	}
	if err := c.WaitReady(ctx); err != nil {
		return err
	}
	if err := l.PointWebhooksAt(ctx, c.Addresses().Webhook); err != nil {
		return err
	}
	return l.WaitForWebhooks(ctx)
}

// upstreamController runs the AWS VPC resource controller.
type upstreamController struct {
	*process.Process
	spec process.Spec
}

func (l *testbed) newUpstream(flags []string) (*upstreamController, error) {
	// Its webhook lets only a few names write the annotations.
	kubeconfig, err := l.Kubeconfig("eks:vpc-resource-controller", sandbox.Masters)
	if err != nil {
		return nil, err
	}
	// It has no flag for its certificates, and looks in the temporary folder.
	home := filepath.Join(filepath.Dir(kubeconfig), "upstream")
	if err := os.MkdirAll(home, 0o700); err != nil {
		return nil, err
	}
	if err := l.WriteServingCert(filepath.Join(home, "k8s-webhook-server", "serving-certs")); err != nil {
		return nil, err
	}
	// It insists on reading its region and account from instance metadata, which the simulator serves.
	env := slices.DeleteFunc(l.AWSEnv(), func(entry string) bool { return strings.HasPrefix(entry, "AWS_EC2_METADATA_DISABLED=") })
	return &upstreamController{spec: process.Spec{
		Name: string(upstream),
		Path: l.options.upstream,
		Args: slices.Concat(
			[]string{"--cluster-name=" + sandbox.ClusterName, "--vpc-id=" + l.VPC.ID, "--aws-region=" + l.AWS.Region(), "--enable-windows-prefix-delegation"},
			flags, l.options.upstreamFlags),
		Env: append(env, "AWS_EC2_METADATA_SERVICE_ENDPOINT="+l.AWSEndpoint, "KUBECONFIG="+kubeconfig, "HOME="+home, "TMPDIR="+home),
		Dir: home,
		Log: filepath.Join(l.LogDir(), "upstream.log"),
	}}, nil
}

func (u *upstreamController) Launch() (err error) {
	if err := checkIsolation(); err != nil {
		return err
	}
	u.Process, err = process.Start(u.spec)
	return err
}

func (u *upstreamController) WaitReady(ctx context.Context) error {
	direct := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return u.Process.WaitReady(ctx, func(ctx context.Context) error {
		return process.Probe(ctx, direct, "http://"+u.Addresses().Health+"/healthz/health-root-manager-ping", "")
	})
}

// Stop ignores the exit status: after SIGTERM upstream waits 30 s for its own goroutines, and exits with 1.
func (u *upstreamController) Stop(ctx context.Context) error {
	if err := u.Err(); err != nil {
		return err
	}
	_ = u.Process.Stop(ctx)
	return context.Cause(ctx)
}

func (u *upstreamController) Kill() {
	if u.Process != nil {
		u.Process.Kill()
	}
}

func (u *upstreamController) Err() error {
	if u.Process == nil || u.Signalled() {
		return nil
	}
	select {
	case <-u.Done():
		return u.Obituary()
	default:
		return nil
	}
}

func (*upstreamController) Addresses() sandbox.Addresses {
	return sandbox.Addresses{Webhook: "127.0.0.1:9443", Health: "127.0.0.1:61779"}
}
