// Package controlplane installs and runs a real etcd, kube-apiserver,
// kube-scheduler and kube-controller-manager on loopback, tuned to be cheap.
package controlplane

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/berth-k8s/berth/internal/sandbox/process"
)

// NodeGracePeriod is how long a node may go without a heartbeat. It is long so
// that thousands of simulated nodes need renew their leases only rarely.
const NodeGracePeriod = 20 * time.Minute

// controllers are those that workloads, nodes and clean-up depend on.
var controllers = []string{
	"clusterrole-aggregation", "cronjob", "daemonset", "deployment", "disruption", "endpointslice",
	"garbage-collector", "job", "namespace", "node-lifecycle", "persistentvolume-binder",
	"persistentvolume-protection", "persistentvolumeclaim-protection", "pod-garbage-collector",
	"replicaset", "resourcequota", "serviceaccount", "statefulset", "taint-eviction", "ttl-after-finished",
}

// Options configures Start.
type Options struct {
	// Binaries is the folder that Install returned.
	Binaries string
	// Dir receives keys and etcd's data, and LogDir a log for each program.
	// Both must exist.
	Dir, LogDir string
	// CRDs, if set, holds one CustomResourceDefinition a file. They are installed
	// before the controller manager starts, as it looks for new kinds only every 30 s.
	CRDs fs.FS
	// MoreCRDs, if set, is installed likewise.
	MoreCRDs fs.FS
	// AuditPolicy, if set, says what the API server writes to AuditLog.
	AuditPolicy []byte
	// NodeMonitorPeriod is how often the node controller looks at every node. The default is 5 s.
	NodeMonitorPeriod time.Duration
	// NoControllerManager leaves out kube-controller-manager, so that objects stay as a test wrote them.
	NoControllerManager bool
	// OnExit, if set, is told when a program ends before Stop.
	OnExit func(error)
}

// ControlPlane is a running control plane.
type ControlPlane struct {
	options   Options
	authority *authority
	address   string
	ports     process.Ports
	processes []*process.Process
	watchers  sync.WaitGroup
	// apiServerArgs are kept for a second server.
	apiServerArgs []string
}

// Start returns once the API server is ready and the scheduler and controller
// manager are launched. ctx bounds only the start; call Stop afterwards.
func Start(ctx context.Context, options Options) (*ControlPlane, error) {
	ca, err := newAuthority()
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{options: options, authority: ca}
	if err := c.start(ctx); err != nil {
		c.Stop()
		return nil, fmt.Errorf("start the control plane: %w", err)
	}
	return c, nil
}

// Stop kills the programs, since their data is of no further use, and removes that data.
func (c *ControlPlane) Stop() {
	for _, p := range slices.Backward(c.processes) {
		p.Kill()
	}
	c.watchers.Wait()
	c.ports.Release()
	_ = os.RemoveAll(c.path(etcd))
}

func (c *ControlPlane) start(ctx context.Context) error {
	if err := c.writeKeys(c.path("pki")); err != nil {
		return err
	}
	var etcdURL string
	err := process.RetryPorts(func() (err error) {
		etcdURL, err = c.startEtcd(ctx)
		return err
	})
	if err != nil {
		return err
	}
	var admin *rest.Config
	err = process.RetryPorts(func() (err error) {
		admin, err = c.startAPIServer(ctx, etcdURL)
		return err
	})
	if err != nil {
		return err
	}
	for _, crds := range []fs.FS{c.options.CRDs, c.options.MoreCRDs} {
		if crds == nil {
			continue
		}
		if err := installCRDs(ctx, admin, crds); err != nil {
			return fmt.Errorf("install CRDs: %w", err)
		}
	}
	if err := c.startClient(ctx, scheduler); err != nil || c.options.NoControllerManager {
		return err
	}
	return c.startClient(ctx, controllerManager,
		"--controllers="+strings.Join(controllers, "-controller,")+"-controller",
		"--node-monitor-grace-period="+NodeGracePeriod.String(),
		"--node-monitor-period="+cmp.Or(c.options.NodeMonitorPeriod, 5*time.Second).String(),
	)
}

func (c *ControlPlane) startEtcd(ctx context.Context) (url string, err error) {
	var client, peer string
	if err := c.ports.Reserve(&client, &peer); err != nil {
		return "", err
	}
	if err := os.RemoveAll(c.path(etcd)); err != nil {
		return "", fmt.Errorf("clear etcd's data: %w", err)
	}
	name, client, peer := rand.Text(), "http://"+client, "http://"+peer
	args := []string{
		"--name=" + name,
		"--data-dir=" + c.path(etcd),
		"--listen-client-urls=" + client,
		"--advertise-client-urls=" + client,
		"--listen-peer-urls=" + peer,
		"--initial-advertise-peer-urls=" + peer,
		"--initial-cluster=" + name + "=" + peer,
		"--unsafe-no-fsync",
		"--quota-backend-bytes=8000000000",
		"--logger=zap",
		"--log-level=warn",
	}
	env := []string{
		// Progress notifications keep the API server's watch cache current for
		// resources that rarely change. etcd renamed this setting, and it rejects
		// an unknown flag but ignores an unknown variable, so both names are set as
		// variables.
		"ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL=1m",
		"ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL=1m",
		// Version 3.4 refuses to run on Arm without this.
		"ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH,
	}
	direct := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return client, c.launch(ctx, etcd, args, env, func(ctx context.Context) error {
		// The name shows that this is our etcd, and not one that won the port.
		if err := process.Probe(ctx, direct, peer+"/members", name); err != nil {
			return err
		}
		return process.Probe(ctx, direct, client+"/health", "true")
	})
}

func (c *ControlPlane) startAPIServer(ctx context.Context, etcdURL string) (*rest.Config, error) {
	if err := c.ports.Reserve(&c.address); err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(c.address)
	if err != nil {
		return nil, err
	}
	admin, err := c.Config("sandbox", Masters)
	if err != nil {
		return nil, err
	}
	client, err := rest.HTTPClientFor(admin)
	if err != nil {
		return nil, err
	}
	// Paths are relative to Dir, as some of these flags split their value at commas.
	args := []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + host,
		"--advertise-address=" + host,
		"--secure-port=" + port,
		"--endpoint-reconciler-type=none", // An endpoint may not be a loopback address.
		"--tls-cert-file=pki/tls.crt",
		"--tls-private-key-file=pki/tls.key",
		"--client-ca-file=pki/ca.crt",
		"--service-account-key-file=pki/tokens.key",
		"--service-account-signing-key-file=pki/tokens.key",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-cluster-ip-range=172.20.0.0/16",
		"--authorization-mode=RBAC",
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement", // Some clusters have it, and it asks more of RBAC.
		"--allow-privileged",
		"--enable-priority-and-fairness=false",
		"--max-requests-inflight=0",
		"--max-mutating-requests-inflight=0",
		"--profiling=false",
	}
	if c.options.AuditPolicy != nil {
		if err := os.WriteFile(c.path("audit-policy.yaml"), c.options.AuditPolicy, 0o600); err != nil {
			return nil, fmt.Errorf("write the audit policy: %w", err)
		}
		args = append(args, "--audit-policy-file=audit-policy.yaml", "--audit-log-path="+auditLog, "--audit-log-maxsize=10000")
	}
	c.apiServerArgs = args
	return admin, c.launch(ctx, apiServer, args, nil, func(ctx context.Context) error {
		return process.Probe(ctx, client, admin.Host+"/readyz", "ok")
	})
}

// startClient launches a program that only calls the API server, and so needs no port.
func (c *ControlPlane) startClient(ctx context.Context, name string, args ...string) error {
	kubeconfig := c.path(name + ".kubeconfig")
	if err := c.WriteKubeconfig(kubeconfig, "system:"+name, Masters); err != nil {
		return err
	}
	args = append(args, "--kubeconfig="+kubeconfig, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=2000", "--kube-api-burst=4000")
	return c.launch(ctx, name, args, nil, func(context.Context) error { return nil })
}

func (c *ControlPlane) launch(ctx context.Context, name string, args, env []string, ready func(context.Context) error) error {
	_, err := c.run(ctx, c.spec(name, args, env), ready)
	return err
}

func (c *ControlPlane) spec(name string, args, env []string) process.Spec {
	return process.Spec{
		Name: name,
		Path: filepath.Join(c.options.Binaries, name),
		Args: args,
		Env:  append(env, "GOGC=200"), // Memory is easier to spare than CPU.
		Dir:  c.options.Dir,
		Log:  c.logPath(name),
	}
}

func (c *ControlPlane) logPath(name string) string {
	return filepath.Join(c.options.LogDir, name+".log")
}

// run starts a program and waits until ready succeeds. If the program later
// ends unexpectedly, OnExit is called.
func (c *ControlPlane) run(ctx context.Context, spec process.Spec, ready func(context.Context) error) (*process.Process, error) {
	p, err := process.Start(spec)
	if err != nil {
		return nil, err
	}
	if err := p.WaitReady(ctx, ready); err != nil {
		p.Kill()
		return nil, err
	}
	c.processes = append(c.processes, p)
	c.watchers.Go(func() {
		<-p.Done()
		if !p.Signalled() && c.options.OnExit != nil {
			c.options.OnExit(p.Obituary())
		}
	})
	return p, nil
}

const auditLog = "audit.log"

// AuditLog returns the path of the API server's audit log, which has one JSON event a line.
func (c *ControlPlane) AuditLog() string { return c.path(auditLog) }

func (c *ControlPlane) path(name string) string { return filepath.Join(c.options.Dir, name) }
