package podnetwork_test

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/podnetwork"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/pkg/controllers"
)

// process is one life of the controller, wired as the real one is.
type process struct {
	*podnetwork.Network
	Policies *sgpolicy.Store
	Pods     controllers.PodStore
	resolver sgpolicy.Resolver
	cache    objectCache
	changes  workqueue.TypedInterface[*delivery]
	kill     context.CancelFunc
	running  sync.WaitGroup
}

type delivery struct {
	change
	due time.Time
}

var errFenced = errors.New("the lease was not renewed in time")

func (w *world) fence() error {
	if w.fenced.Load() {
		return errFenced
	}
	return nil
}

func (w *world) newProcess(ctx context.Context) *process {
	ec2, err := cloud.New(ctx, cloud.Options{
		Region: w.sim.Region(), VPC: cmp.Or(w.vpc, w.sim.VPC()), ClusterName: clusterName, CallTimeout: callTimeout,
		UserCap: w.callCap, Fence: func(context.Context) error { return w.fence() }, HTTPClient: &http.Client{Transport: w.transport},
	})
	w.must(err)
	p := &process{changes: workqueue.NewTyped[*delivery]()}
	live := w.api.client(w.fence)
	cached := p.cache.client(live)
	p.Pods, p.Policies = controllers.NewPodStore(), sgpolicy.NewStore(sgpolicy.Sources{
		Cache: cached, Live: live,
		List: func(context.Context, string) ([]*v1beta1.SecurityGroupPolicy, error) {
			if w.noCRD.Load() {
				return nil, apierrors.NewNotFound(v1beta1.GroupVersion.WithResource("securitygrouppolicies").GroupResource(), "")
			}
			return w.listPolicies(), nil
		},
	})
	p.resolver = sgpolicy.Resolver{Store: p.Policies, List: ec2.SecurityGroups}
	p.Network = podnetwork.New(podnetwork.Config{
		Client: cached, Live: live, Pods: p.Pods, EC2: ec2, Events: &w.events, Log: w.log, Policies: p.Policies,
		Settings: settings.NewSource(cached, settings.Options{BranchCooldown: cooldown, AllowPrefixes: true}),
		Tagger:   vpc.Tagger{Cluster: clusterName, Extra: w.tags},
		Version:  "v0.0.0", AddressCooldown: addressCooldown, SweepInterval: sweepInterval,
	})
	return p
}

// start runs a new controller, once its caches are full.
func (w *world) start() {
	ctx, kill := context.WithCancel(context.Background())
	p := w.newProcess(ctx)
	p.kill = kill
	for _, sgp := range w.listPolicies() {
		p.Policies.Set(sgp)
	}
	p.Policies.MarkSynced()
	for _, config := range w.eniConfigs {
		p.ENIConfigs().Set(config)
	}
	p.ENIConfigs().MarkSynced()

	w.api.mu.Lock()
	listed := maps.Clone(w.api.latest)
	w.process.Store(p)
	w.api.mu.Unlock()
	for k, object := range listed {
		p.cache.apply(change{key: k, object: object})
	}
	w.must(p.SettingsChanged(ctx))
	for k, object := range listed {
		w.must(p.deliver(ctx, change{key: k, object: object}))
	}

	for _, run := range []func(context.Context) error{p.Run, p.CheckPods, p.resolver.Start} {
		p.running.Go(func() { w.check(run(ctx)) })
	}
	p.running.Go(func() {
		for {
			d, stopped := p.changes.Get()
			if stopped || !pause(ctx, time.Until(d.due)) {
				return
			}
			w.check(p.deliver(ctx, d.change))
			p.changes.Done(d)
		}
	})
	synctest.Wait()
}

func (p *process) deliver(ctx context.Context, c change) error {
	p.cache.apply(c)
	whole, isPod := c.object.(*corev1.Pod)
	if c.kind == "ConfigMap" {
		return p.SettingsChanged(ctx)
	} else if !isPod {
		return p.NodeChanged(ctx, c.name)
	}
	pod := p.Slim(whole.DeepCopy())
	if pod == nil {
		return nil
	}
	store := p.Pods.Update
	if c.deleted {
		store = p.Pods.Delete
	}
	if err := store(pod); err != nil {
		return err
	}
	result, err := p.PodChanged(ctx, pod, c.deleted || pods.Finished(pod))
	if err == nil && !result.IsZero() {
		err = errors.New("pod " + pod.Name + " was requeued")
	}
	return err
}

// stop ends the controller, if one runs. Calls that have reached EC2 still take effect.
func (w *world) stop() {
	if p := w.process.Swap(nil); p != nil {
		p.kill()
		p.changes.ShutDown()
		p.running.Wait()
	}
}

func (w *world) restart() {
	w.stop()
	w.start()
}

// crash kills the controller from any goroutine. The next step of time starts another.
func (w *world) crash() {
	w.process.Load().kill()
	w.crashed.Store(true)
}

func (w *world) listPolicies() []*v1beta1.SecurityGroupPolicy {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.policies))
}
