package settings

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// Options are the settings that come from flags.
type Options struct {
	// BranchCooldown applies until the ConfigMap sets one.
	BranchCooldown time.Duration
	// AllowPrefixes must be set for the ConfigMap to turn prefix delegation on.
	AllowPrefixes bool
}

// Snapshot is the settings in force, and where they came from.
type Snapshot struct {
	Settings
	// LegacyIPAM means that an older controller hands out Windows addresses.
	LegacyIPAM bool
	// ConfigMap is nil if there is none.
	ConfigMap *corev1.ConfigMap
	// Problems has a message for each key that is invalid or has no effect.
	Problems []string
}

// Source keeps the last good settings. It is safe for concurrent use.
type Source struct {
	reader client.Reader
	opts   Options
	loaded chan struct{}

	mu      sync.Mutex
	written Settings
	current atomic.Pointer[Snapshot]
}

// NewSource returns a Source that reads through the given cache.
func NewSource(reader client.Reader, opts Options) *Source {
	return &Source{reader: reader, opts: opts, loaded: make(chan struct{}), written: Defaults(opts.BranchCooldown)}
}

// Loaded is closed after the first Reload.
func (s *Source) Loaded() <-chan struct{} { return s.loaded }

// Current returns the settings in force, or nil before the first Reload.
func (s *Source) Current() *Snapshot { return s.current.Load() }

// WindowsIPAM reports whether Berth hands out Windows addresses, once that is known.
func (s *Source) WindowsIPAM(ctx context.Context) (bool, error) {
	select {
	case <-s.loaded:
		return s.Current().WindowsIPAM, nil
	case <-ctx.Done():
		return false, fmt.Errorf("waiting for ConfigMap %s: %w", vpc.ConfigMapName, ctx.Err())
	}
}

// LegacyDeployment returns an empty object for reading the metadata of the older controller's Deployment.
func LegacyDeployment() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}}
}

// Reload brings Current up to date with the cache.
func (s *Source) Reload(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	configMap := &corev1.ConfigMap{}
	found, err := s.get(ctx, vpc.ConfigMapName, configMap)
	if err != nil {
		return err
	}
	next := &Snapshot{}
	if found {
		next.ConfigMap = configMap
	}
	if next.LegacyIPAM, err = s.get(ctx, vpc.LegacyDeployment, LegacyDeployment()); err != nil {
		return err
	}
	s.written, next.Problems = Parse(configMap.Data, s.written)
	next.Settings = s.written
	if next.WindowsIPAM && next.LegacyIPAM {
		next.WindowsIPAM = false
		next.Problems = append(next.Problems, fmt.Sprintf("%s: has no effect while Deployment %s/%s exists", ipamKey, vpc.Namespace, vpc.LegacyDeployment))
	}
	if next.Prefixes && !s.opts.AllowPrefixes {
		next.Prefixes = false
		next.Problems = append(next.Problems, fmt.Sprintf("%s: has no effect unless the controller runs with --%s", prefixesKey, prefixesKey))
	}
	if s.current.Swap(next) == nil {
		close(s.loaded)
	}
	return nil
}

func (s *Source) get(ctx context.Context, name string, into client.Object) (bool, error) {
	err := s.reader.Get(ctx, client.ObjectKey{Namespace: vpc.Namespace, Name: name}, into)
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("reading %s/%s: %w", vpc.Namespace, name, err)
	}
	return err == nil, nil
}

// Follower is a manager runnable that reloads a Source on every change.
type Follower struct {
	Source    *Source
	Informers cache.Informers
}

// NeedLeaderElection is false, because every replica serves webhooks.
func (Follower) NeedLeaderElection() bool { return false }

// Start subscribes to the cache, which stops the subscriptions when it stops.
func (f Follower) Start(ctx context.Context) error {
	reload := func(any) {
		if err := f.Source.Reload(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Reloading settings")
		}
	}
	for _, object := range []client.Object{&corev1.ConfigMap{}, LegacyDeployment()} {
		informer, err := f.Informers.GetInformer(ctx, object)
		if err != nil {
			return fmt.Errorf("watching settings: %w", err)
		}
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: reload, DeleteFunc: reload, UpdateFunc: func(_, object any) { reload(object) },
		})
		if err != nil {
			return fmt.Errorf("watching settings: %w", err)
		}
	}
	return f.Source.Reload(ctx)
}
