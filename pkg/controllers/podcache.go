package controllers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
)

// podCache is the store behind a reflector. An informer cannot be used, because its own store
// keeps every pod. Here the reflector still sees every event, so that its resourceVersion stays
// current, but only the pods that slim keeps are stored.
type podCache struct {
	slim     func(*corev1.Pod) *corev1.Pod
	changed  func(key string)
	onListed func()

	// mu keeps a worker from seeing a pod half moved between store, ignored and ended.
	mu    sync.Mutex
	store cache.Indexer
	// ignored holds the last stored copy of each live pod that slim no longer keeps. The handler
	// gets that copy when the pod ends.
	ignored map[string]*corev1.Pod
	// ended holds the pods that have left the store for good, oldest first, until the handler succeeds for them.
	ended map[string][]*corev1.Pod
}

var _ cache.ReflectorStore = (*podCache)(nil)

// slimmedPod is what remains of a whole pod once it has been slimmed.
type slimmedPod struct {
	// Pod is nil if slim dropped it. Embedding it makes a slimmedPod a runtime.Object, which a list needs.
	*corev1.Pod
	key      string
	uid      types.UID
	finished bool
}

func (c *podCache) slimDown(whole *corev1.Pod) slimmedPod {
	namespace, name := whole.Namespace, whole.Name
	s := slimmedPod{key: namespace + "/" + name, uid: whole.UID, finished: hasFinished(whole)}
	s.Pod = c.slim(whole)
	if s.Pod != nil && (s.Namespace != namespace || s.Name != name || s.UID != s.uid) {
		s.Namespace, s.Name, s.UID = namespace, name, s.uid
	}
	return s
}

// list reads the pods a page at a time, holding one page of whole pods at most. It ignores
// the reflector's resourceVersion: at "0" the server would send everything at once, and a
// stale list would make live pods look deleted.
func (c *podCache) list(ctx context.Context, pods typedcorev1.PodInterface, pageLimit int) (runtime.Object, error) {
	result := &internalversion.List{}
	options := metav1.ListOptions{Limit: int64(pageLimit)}
	for {
		page, err := pods.List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("list pods: %w", err)
		}
		for i := range page.Items {
			// Copy the pod. Otherwise a slim that returns its argument would keep the whole page in memory.
			whole := page.Items[i]
			if s := c.slimDown(&whole); s.Pod != nil || c.knows(s.key) {
				result.Items = append(result.Items, &s)
			}
		}
		if page.Continue == "" {
			result.ResourceVersion = page.ResourceVersion
			return result, nil
		}
		options.Continue = page.Continue
	}
}

func (c *podCache) knows(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.storedLocked(key) != nil || c.ignored[key] != nil
}

func (c *podCache) storedLocked(key string) *corev1.Pod {
	obj, _, _ := c.store.GetByKey(key) // A pod that cannot be read counts as absent.
	pod, _ := obj.(*corev1.Pod)
	return pod
}

func (c *podCache) Add(obj any) error { return c.applyEvent(obj, false) }

func (c *podCache) Update(obj any) error { return c.applyEvent(obj, false) }

func (c *podCache) Delete(obj any) error { return c.applyEvent(obj, true) }

func (c *podCache) applyEvent(obj any, deleted bool) error {
	whole, ok := obj.(*corev1.Pod)
	if !ok {
		return fmt.Errorf("watch pods: got %T", obj)
	}
	s := c.slimDown(whole)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.applyLocked(s, deleted)
}

func (c *podCache) applyLocked(s slimmedPod, deleted bool) error {
	stored := c.storedLocked(s.key)
	last := stored
	if last == nil {
		last = c.ignored[s.key]
	}
	if last == nil && s.Pod == nil {
		return nil
	}
	defer c.changed(s.key)
	delete(c.ignored, s.key)
	if last != nil && last.UID != s.uid {
		c.ended[s.key] = append(c.ended[s.key], last)
		last = nil
	}
	if s.Pod != nil {
		if !deleted {
			return c.putLocked(s)
		}
		last = s.Pod
	}
	switch {
	case last == nil:
	case deleted || s.finished:
		c.ended[s.key] = append(c.ended[s.key], last)
	default:
		c.ignored[s.key] = last
	}
	if stored == nil {
		return nil
	}
	return c.store.Delete(stored)
}

func (c *podCache) putLocked(s slimmedPod) error {
	if err := c.store.Update(s.Pod); err != nil {
		return fmt.Errorf("store pod %s: %w", s.key, err)
	}
	if c.storedLocked(s.key) == nil {
		return fmt.Errorf("store pod %s: DataStore is not keyed by namespace/name", s.key)
	}
	return nil
}

// Replace takes the slimmed pods from list. A known pod that is not among them was deleted
// while nothing was watching.
func (c *podCache) Replace(items []any, _ string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	missing := map[string]bool{}
	for _, key := range slices.AppendSeq(c.store.ListKeys(), maps.Keys(c.ignored)) {
		missing[key] = true
	}
	for _, item := range items {
		s, ok := item.(*slimmedPod)
		if !ok {
			return fmt.Errorf("list pods: got %T", item)
		}
		delete(missing, s.key)
		if err := c.applyLocked(*s, false); err != nil {
			return err
		}
	}
	for key := range missing {
		if err := c.applyLocked(slimmedPod{key: key}, true); err != nil {
			return err
		}
	}
	c.onListed()
	return nil
}

func (c *podCache) Resync() error {
	for _, key := range c.store.ListKeys() {
		c.changed(key)
	}
	return nil
}

// snapshot returns the pods of one name that have ended, and the one that is stored, if any.
func (c *podCache) snapshot(key string) (ended []*corev1.Pod, current *corev1.Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.ended[key]), c.storedLocked(key)
}

// release forgets a pod that has ended, once the handler has succeeded for it.
func (c *podCache) release(key string, pod *corev1.Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended[key] = slices.DeleteFunc(c.ended[key], func(p *corev1.Pod) bool { return p == pod })
	if len(c.ended[key]) == 0 {
		delete(c.ended, key)
	}
}
