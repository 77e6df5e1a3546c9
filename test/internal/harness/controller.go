package harness

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/berth-k8s/berth/internal/sandbox"
)

// RaceEnv turns off the one-second sleep at exit of a process that is built
// with the race detector.
const RaceEnv = "GORACE=atexit_sleep_ms=0"

type replica struct {
	*sandbox.Controller
	// expectedExit is the id of a process that may end by itself.
	expectedExit atomic.Int64
}

// Controller is one test's view of a controller replica. Its methods report
// errors to that test.
type Controller struct {
	*replica
	c *Cluster
}

// NewController returns a replica that is not yet started.
func (c *Cluster) NewController(flags ...string) Controller {
	c.T.Helper()
	own := []string{"--branch-eni-cooldown=" + CoolDown.String(), "--windows-address-cooldown=" + CoolDown.String(), "--settling-time=300ms"}
	process, err := c.Sandbox.NewController(sandbox.ControllerOptions{
		Binary: Binary(c.T), Flags: slices.Concat(own, c.shared.flags, flags), Env: []string{RaceEnv},
	})
	c.Must(err)
	r := &replica{Controller: process}
	c.shared.mu.Lock()
	defer c.shared.mu.Unlock()
	c.shared.replicas = append(c.shared.replicas, r)
	return Controller{r, c}
}

// StartController is NewController and Start.
func (c *Cluster) StartController(flags ...string) Controller {
	c.T.Helper()
	r := c.NewController(flags...)
	r.Start()
	return r
}

// Controllers returns every replica, running or not, oldest first.
func (c *Cluster) Controllers() []Controller {
	c.shared.mu.Lock()
	defer c.shared.mu.Unlock()
	all := make([]Controller, len(c.shared.replicas))
	for i, r := range c.shared.replicas {
		all[i] = Controller{r, c}
	}
	return all
}

// Controller returns the oldest replica that is running.
func (c *Cluster) Controller() Controller {
	c.T.Helper()
	all := c.Controllers()
	i := slices.IndexFunc(all, func(r Controller) bool { return r.Running() })
	c.Must(That(i >= 0, "no controller is running"))
	return all[i]
}

// Start runs the process and waits until it is ready. If it serves webhooks and
// no other replica is running, it also points the webhook configurations at
// itself.
func (r Controller) Start() {
	r.c.T.Helper()
	alone := !slices.ContainsFunc(r.c.Controllers(), func(other Controller) bool { return other.Running() })
	r.StartWithoutWebhooks()
	if alone && r.ServesWebhooks() {
		r.TakeWebhooks()
	}
}

// StartWithoutWebhooks is Start that leaves the webhooks where they are.
func (r Controller) StartWithoutWebhooks() {
	r.c.T.Helper()
	r.c.Must(r.Controller.Start(r.c.Context()))
}

// TakeWebhooks points the webhooks at this replica, and waits until they answer.
func (r Controller) TakeWebhooks() {
	r.c.T.Helper()
	r.c.Must(r.c.PointWebhooksAt(r.c.Context(), r.Addresses().Webhook))
	r.c.Must(r.WaitForWebhooks(r.c.Context()))
}

// Stop sends SIGTERM, and requires exit status 0.
func (r Controller) Stop() {
	r.c.T.Helper()
	r.c.Must(r.Controller.Stop(r.c.Context()))
}

// Restart is Stop and Start.
func (r Controller) Restart() {
	r.c.T.Helper()
	r.Stop()
	r.Start()
}

// MayExit allows the latest process to end by itself.
func (r Controller) MayExit() { r.expectedExit.Store(int64(r.PID())) }

// Log returns the output of all the replica's runs.
func (r Controller) Log() string {
	data, _ := os.ReadFile(r.LogPath()) // There is no file before the first start.
	return string(data)
}

// WaitForLog waits for a line that has all the parts.
func (r Controller) WaitForLog(parts ...string) {
	r.c.T.Helper()
	r.c.Eventually("the controller logs it", func() error {
		for line := range strings.Lines(r.Log()) {
			if hasAll(line, parts) {
				return nil
			}
		}
		return fmt.Errorf("no line has %q", parts)
	})
}

// Metric adds up the series of a name that have all the labels, each written as
// in `result="ok"`. With no such series it returns 0.
func (r Controller) Metric(name string, labels ...string) float64 {
	r.c.T.Helper()
	page, err := Fetch(r.Addresses().Metrics, "/metrics")
	r.c.Must(err)
	var sum float64
	for line := range strings.Lines(page) {
		if (strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")) && hasAll(line, labels) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			r.c.Must(err)
			sum += value
		}
	}
	return sum
}

// Fetch gets a page from one of a controller's addresses. Any status but 200 is an error.
func Fetch(address, path string) (string, error) {
	direct := &http.Client{Timeout: Patience(), Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	reply, err := direct.Get("http://" + address + path)
	if err != nil {
		return "", err
	}
	defer func() { _ = reply.Body.Close() }()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", path, err)
	}
	return string(body), That(reply.StatusCode == http.StatusOK, "%s answers %s: %s", path, reply.Status, body)
}

func hasAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}
