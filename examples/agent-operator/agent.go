package main

import (
	"context"
	"encoding/json"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"

	"github.com/berth-k8s/berth/pkg/workload"
)

var linux = map[string]string{corev1.LabelOSStable: string(corev1.Linux)}

// agent is the workload.Delegate, and a workload.Remover.
type agent struct {
	options
	ctx         context.Context
	deployments appsclient.DeploymentInterface
	countNodes  func(map[string]string) (*int32, error)
}

func (a *agent) PreconditionFulfilled() (bool, error) {
	count, err := a.countNodes(linux)
	if err == nil && *count == 0 {
		err = errors.New("the cluster has no Linux node")
	}
	return err == nil, err
}

func (a *agent) Sync() (*appsv1.Deployment, bool, []error) {
	deployment, err := a.apply()
	if err != nil {
		return nil, false, []error{err}
	}
	return deployment, true, nil
}

// apply creates or updates the Deployment. It uses server-side apply, so an unchanged Deployment is not written.
func (a *agent) apply() (*appsv1.Deployment, error) {
	replicas, err := a.countNodes(linux)
	if err != nil {
		return nil, err
	}
	labels := map[string]string{"app": name}
	deployment := &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{NodeSelector: linux, Containers: []corev1.Container{{Name: name, Image: a.image + ":" + a.version}}},
			},
		},
	}
	if err := workload.EnsureAtMostOnePodPerNode(&deployment.Spec); err != nil {
		return nil, err
	}
	patch, err := json.Marshal(deployment)
	if err != nil {
		return nil, err
	}
	return a.deployments.Patch(a.ctx, name, types.ApplyPatchType, patch, metav1.PatchOptions{FieldManager: "agent-operator", Force: new(true)})
}

func (a *agent) Remove(ctx context.Context) error {
	if err := a.deployments.Delete(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
