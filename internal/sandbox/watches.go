package sandbox

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cniv1alpha1 "github.com/berth-k8s/berth/api/cni/v1alpha1"
	"github.com/berth-k8s/berth/api/vpcresources/v1alpha1"
	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/sandbox/invariants"
)

// watches are the informers that the kubelets and the observer share.
type watches struct {
	pods, nodes, cniNodes, policies, eniConfigs, accounts, configMaps *feed
	// These watch the warning events by which the controller reports that a pod's
	// security groups are missing or outdated. The checker accepts a mismatch
	// that has been reported.
	groupsMissing, groupsOutdated *feed
	// more are those for node replacement.
	more []*feed
}

func newWatches(c client.WithWatch) watches {
	return watches{
		pods:       newFeed(c, &corev1.Pod{}, &corev1.PodList{}),
		nodes:      newFeed(c, &corev1.Node{}, &corev1.NodeList{}),
		cniNodes:   newFeed(c, &v1alpha1.CNINode{}, &v1alpha1.CNINodeList{}),
		policies:   newFeed(c, &v1beta1.SecurityGroupPolicy{}, &v1beta1.SecurityGroupPolicyList{}),
		eniConfigs: newFeed(c, &cniv1alpha1.ENIConfig{}, &cniv1alpha1.ENIConfigList{}),
		accounts:   newFeed(c, &corev1.ServiceAccount{}, &corev1.ServiceAccountList{}),
		configMaps: newFeed(c, &corev1.ConfigMap{}, &corev1.ConfigMapList{},
			client.InNamespace(metav1.NamespaceSystem), client.MatchingFields{metav1.ObjectNameField: configMapName}),
		groupsMissing:  newFeed(c, &corev1.Event{}, &corev1.EventList{}, client.MatchingFields{"reason": invariants.GroupsMissing}),
		groupsOutdated: newFeed(c, &corev1.Event{}, &corev1.EventList{}, client.MatchingFields{"reason": invariants.GroupsOutdated}),
	}
}

func (w watches) all() []*feed {
	return append([]*feed{w.pods, w.nodes, w.cniNodes, w.policies, w.eniConfigs, w.accounts, w.configMaps, w.groupsMissing, w.groupsOutdated}, w.more...)
}

// feed is an informer that records which resource versions its handler has
// processed, so that catchUp can wait for it.
type feed struct {
	cache.SharedIndexInformer
	list cache.ListWithContextFunc

	mu      sync.Mutex
	latest  uint64
	present map[types.UID]uint64
}

func newFeed(c client.WithWatch, object client.Object, empty client.ObjectList, scope ...client.ListOption) *feed {
	request := func(raw metav1.ListOptions) (client.ObjectList, *client.ListOptions) {
		options := &client.ListOptions{Raw: &raw, Limit: raw.Limit, Continue: raw.Continue}
		return empty.DeepCopyObject().(client.ObjectList), options.ApplyOptions(scope)
	}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list, options := request(raw)
			return list, c.List(ctx, list, options)
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			list, options := request(raw)
			return c.Watch(ctx, list, options)
		},
	}
	return &feed{
		SharedIndexInformer: cache.NewSharedIndexInformer(source, object, 0, cache.Indexers{}),
		list:                source.ListWithContextFunc,
		present:             map[types.UID]uint64{},
	}
}

// follow registers the handler that receives a feed's events, in order. A feed
// must have only one.
func follow[T client.Object](f *feed, handle func(object T, deleted bool)) error {
	deliver := func(event any, deleted bool) {
		if tombstone, ok := event.(cache.DeletedFinalStateUnknown); ok {
			event = tombstone.Obj
		}
		object := event.(T)
		handle(object, deleted)

		f.mu.Lock()
		defer f.mu.Unlock()
		at := revision(object.GetResourceVersion())
		f.latest, f.present[object.GetUID()] = max(f.latest, at), at
		if deleted {
			delete(f.present, object.GetUID())
		}
	}
	_, err := f.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { deliver(object, false) },
		DeleteFunc: func(object any) { deliver(object, true) },
		UpdateFunc: func(old, object any) {
			// After a fresh listing, an object that was deleted and made again looks like an update.
			if old.(T).GetUID() != object.(T).GetUID() {
				deliver(old, true)
			}
			deliver(object, false)
		},
	})
	return err
}

// catchUp waits until the observer has seen everything that a fresh listing shows.
func (s *Sandbox) catchUp(ctx context.Context, f *feed) error {
	list, err := f.list(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	listedAt := revision(list.(client.ObjectList).GetResourceVersion())
	listed, newest := map[types.UID]bool{}, uint64(0)
	err = meta.EachListItem(list, func(item runtime.Object) error {
		object := item.(client.Object)
		listed[object.GetUID()], newest = true, max(newest, revision(object.GetResourceVersion()))
		return nil
	})
	if err != nil {
		return err
	}
	return s.await(ctx, func() error {
		f.mu.Lock()
		defer f.mu.Unlock()
		behind := f.latest < newest
		for uid, at := range f.present {
			behind = behind || at <= listedAt && !listed[uid]
		}
		if behind {
			return fmt.Errorf("the watch of %T is behind", list)
		}
		return nil
	})
}

// revision parses a resource version as a number. That relies on resource
// versions being etcd's revisions, which are ordered.
func revision(resourceVersion string) uint64 {
	n, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return n
}

func (s *Sandbox) runWatches(ctx context.Context) error {
	for _, f := range s.watches.all() {
		s.tasks.Go(func() { f.RunWithContext(s.ctx) })
	}
	return s.await(ctx, func() error {
		for _, f := range s.watches.all() {
			if !f.HasSynced() {
				return fmt.Errorf("the sandbox's watches have not started; see %s", s.logFile.Name())
			}
		}
		return nil
	})
}

// cached returns the informer's own copy, which must not be changed.
func cached[T client.Object](f *feed, key string) (T, bool) {
	object, _, _ := f.GetStore().GetByKey(key) // An in-memory store cannot fail.
	typed, ok := object.(T)
	return typed, ok
}
