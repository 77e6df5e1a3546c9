package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/sandbox"
)

var (
	drained = newOutcome(0)

	drainCase    = newFleetCase("drain", plainApp, replaceWithKubectl, drained.rows())
	drainENICase = newFleetCase("drain-eni", securedApp, replaceWithKubectl, drained.rows())
)

// replaceWithKubectl does what a careful script would. Berth runs, but only for the pod network.
func replaceWithKubectl(ctx context.Context, f *fleet) error {
	kubectl, err := f.options.findKubectl()
	if err != nil {
		return err
	}
	aws, err := f.cloudClient(ctx)
	if err != nil {
		return err
	}
	// This fills kubectl's discovery cache, as earlier use would have.
	if err := f.asAdmin(ctx, kubectl, "get", "nodes"); err != nil {
		return err
	}

	began := time.Now()
	// With every old node cordoned, no pod moves twice.
	if err := f.asAdmin(ctx, kubectl, append([]string{"cordon"}, f.oldNames()...)...); err != nil {
		return err
	}
	for i, node := range f.old {
		if err := f.drainOne(ctx, aws, kubectl, node, i); err != nil {
			return fmt.Errorf("node %s: %w", node.Name, err)
		}
	}
	_, err = drained.record(ctx, f, began)
	return err
}

// drainOne replaces one node by hand: it launches an instance, waits for its
// node, drains the old node with kubectl, and terminates it. done is how many
// nodes have been replaced already.
func (f *fleet) drainOne(ctx context.Context, aws *cloud.Client, kubectl string, node sandbox.Node, done int) error {
	if _, err := aws.Launch(ctx, fleetGroup, node.Instance.Zone, node.Name); err != nil {
		return err
	}
	if err := f.until(ctx, "the new node", func() bool {
		joined := 0
		for name, usable := range f.usable {
			if usable && f.isNew(name) {
				joined++
			}
		}
		return joined > done
	}); err != nil {
		return err
	}
	if err := f.asAdmin(ctx, kubectl, "drain", node.Name, "--ignore-daemonsets"); err != nil {
		return err
	}
	if err := aws.TerminateMember(ctx, node.Instance.ID, true); err != nil {
		return err
	}
	if err := f.await(ctx, "the instance to terminate", func() bool {
		instance, _ := f.AWS.Instance(node.Instance.ID)
		return instance.Terminated
	}); err != nil {
		return err
	}
	if err := f.Clientset.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{}); err != nil {
		return err
	}
	return f.until(ctx, "its pods' successors", func() bool { return f.serving(func(on string) bool { return on != node.Name }) })
}

func (o *options) findKubectl() (string, error) {
	if o.kubectl != "" {
		return o.kubectl, nil
	}
	path, err := exec.LookPath("kubectl")
	if err != nil {
		return "", errors.New("kubectl is not on PATH: install it, or give --kubectl")
	}
	return path, nil
}

// cloudClient returns a client whose calls go straight to the simulator, with its latencies.
func (l *testbed) cloudClient(ctx context.Context) (*cloud.Client, error) {
	// The SDK takes its settings from the environment, so replace the user's AWS
	// variables with the sandbox's.
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			if err := os.Unsetenv(name); err != nil {
				return nil, err
			}
		}
	}
	for _, entry := range l.AWSEnv() {
		name, value, _ := strings.Cut(entry, "=")
		if err := os.Setenv(name, value); err != nil {
			return nil, err
		}
	}
	return cloud.New(ctx, cloud.Options{Region: l.AWS.Region(), CallTimeout: time.Minute, HTTPClient: &http.Client{Transport: l.AWS}})
}
