package state

import (
	"context"
	"fmt"
	"reflect"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// kind ties a Store of a State to the types that fill it.
type kind struct {
	indexer *cache.Indexer
	object  Object
	list    client.ObjectList
}

func (k kind) name() string { return reflect.TypeOf(k.object).Elem().Name() }

func (k kind) newList() client.ObjectList { return k.list.DeepCopyObject().(client.ObjectList) }

func (s *State) kinds() []kind { return append(s.surgeKinds(), s.drainKinds()...) }

// drainKinds returns the kinds that only a drain reads. They are separate so
// that an installation which drains no nodes needs no RBAC rules for them.
func (s *State) drainKinds() []kind {
	return []kind{
		{&s.StatefulSets.indexer, &appsv1.StatefulSet{}, &appsv1.StatefulSetList{}},
		{&s.DaemonSets.indexer, &appsv1.DaemonSet{}, &appsv1.DaemonSetList{}},
		{&s.Jobs.indexer, &batchv1.Job{}, &batchv1.JobList{}},
		{&s.Services.indexer, &corev1.Service{}, &corev1.ServiceList{}},
	}
}

// surgeKinds returns the kinds that Surges need, which are always watched.
func (s *State) surgeKinds() []kind {
	return []kind{
		{&s.Nodes.indexer, &corev1.Node{}, &corev1.NodeList{}},
		{&s.Namespaces.indexer, &corev1.Namespace{}, &corev1.NamespaceList{}},
		{&s.Pods.indexer, &corev1.Pod{}, &corev1.PodList{}},
		{&s.ReplicaSets.indexer, &appsv1.ReplicaSet{}, &appsv1.ReplicaSetList{}},
		{&s.Deployments.indexer, &appsv1.Deployment{}, &appsv1.DeploymentList{}},
		{&s.Budgets.indexer, &policyv1.PodDisruptionBudget{}, &policyv1.PodDisruptionBudgetList{}},
		{&s.Quotas.indexer, &corev1.ResourceQuota{}, &corev1.ResourceQuotaList{}},
		{&s.Claims.indexer, &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolumeClaimList{}},
		{&s.Volumes.indexer, &corev1.PersistentVolume{}, &corev1.PersistentVolumeList{}},
		{&s.StorageClasses.indexer, &storagev1.StorageClass{}, &storagev1.StorageClassList{}},
		{&s.CSINodes.indexer, &storagev1.CSINode{}, &storagev1.CSINodeList{}},
		{&s.VolumeAttachments.indexer, &storagev1.VolumeAttachment{}, &storagev1.VolumeAttachmentList{}},
		{&s.Surges.indexer, &v1alpha1.Surge{}, &v1alpha1.SurgeList{}},
	}
}

// Of returns a State that holds these objects, and ignores kinds that a State
// does not store. It removes unneeded fields from the objects in place.
func Of(objects ...Object) *State {
	s := &State{}
	for _, k := range s.kinds() {
		*k.indexer = cache.NewIndexer(cache.MetaNamespaceKeyFunc, indexers())
		for _, object := range objects {
			if reflect.TypeOf(object) == reflect.TypeOf(k.object) {
				_ = (*k.indexer).Add(slim(object)) // It fails only for an object without metadata.
			}
		}
	}
	return s
}

const pageSize = 2000

// List builds a State by listing each kind once, without watching.
func List(ctx context.Context, reader client.Reader) (*State, error) {
	s := Of()
	reads, ctx := errgroup.WithContext(ctx)
	for _, k := range s.kinds() {
		reads.Go(func() error {
			for next := ""; ; {
				page := k.newList()
				if err := reader.List(ctx, page, client.Limit(pageSize), client.Continue(next)); err != nil {
					return fmt.Errorf("listing each %s: %w", k.name(), err)
				}
				err := meta.EachListItem(page, func(item runtime.Object) error { return (*k.indexer).Add(slim(item.(Object))) })
				if next = page.GetContinue(); next == "" || err != nil {
					return err
				}
			}
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return s, nil
}
