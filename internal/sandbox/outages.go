package sandbox

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-k8s/berth/internal/sandbox/controlplane"
	"github.com/berth-k8s/berth/internal/sandbox/process"
)

// AddAPIServer starts a second API server, which controllers use if they start
// after this call. All other clients stay on the first. While the second server
// restarts, the cluster therefore keeps changing without the controllers seeing
// it, and the invariant checkers miss no event. Do not call Stop while a
// restart is in progress.
func (s *Sandbox) AddAPIServer(ctx context.Context) (*controlplane.SecondServer, error) {
	server, err := s.controlPlane.StartSecondServer(ctx)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(s.folder.state, controllerKubeconfig)
	config, err := clientcmd.LoadFromFile(path)
	if err == nil {
		for _, cluster := range config.Clusters {
			cluster.Server = server.URL()
		}
		err = clientcmd.WriteToFile(*config, path)
	}
	if err != nil {
		return nil, fmt.Errorf("send the controllers to the second API server: %w", err)
	}
	return server, nil
}

// Pause freezes the process until Resume or Kill.
func (c *Controller) Pause() error { return c.signal((*process.Process).Pause) }

// Resume ends a pause.
func (c *Controller) Resume() error { return c.signal((*process.Process).Resume) }

func (c *Controller) signal(send func(*process.Process) error) error {
	if p := c.current(); p != nil {
		return send(p)
	}
	return errors.New(c.name + " was never started")
}
