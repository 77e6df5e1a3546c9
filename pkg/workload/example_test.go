package workload_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/berth-k8s/berth/pkg/workload"
)

// operator is a Delegate that waits for a certificate, and an OperatorClient that prints its status.
type operator struct {
	status  workload.OperatorStatus
	written func()
}

func (*operator) PreconditionFulfilled() (bool, error) {
	return false, errors.New("no certificate yet")
}

func (*operator) Sync() (*appsv1.Deployment, bool, []error) {
	return nil, false, []error{errors.New("a real delegate applies its Deployment here")}
}

func (o *operator) GetOperatorState() (*workload.OperatorSpec, *workload.OperatorStatus, string, error) {
	return &workload.OperatorSpec{ManagementState: workload.Managed}, &o.status, "1", nil
}

func (o *operator) UpdateOperatorStatus(_ string, status *workload.OperatorStatus) (*workload.OperatorStatus, error) {
	o.status = *status
	for _, c := range status.Conditions {
		fmt.Printf("%s=%s: %s\n", c.Type, c.Status, c.Message)
	}
	o.written()
	return status, nil
}

func ExampleJudge() {
	started := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "api"}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "api-1", CreationTimestamp: metav1.NewTime(started)}}

	verdict := workload.Judge(workload.Observation{
		Deployment: workload.ProgressOf(deployment),
		Pods:       []*corev1.Pod{pod},
		Grace:      5 * time.Minute,
		Now:        started.Add(6 * time.Minute),
	})
	degraded := meta.FindStatusCondition(verdict.Conditions, workload.DeploymentDegraded)
	fmt.Println(degraded.Status, degraded.Message)
	// Output: True unavailable for over 5m0s: pod api-1: not scheduled
}

func ExampleController_Run() {
	ctx, cancel := context.WithCancel(logr.NewContext(context.Background(), logr.Discard()))
	defer cancel()
	o := &operator{written: cancel}
	workload.NewController("api", "", "default", "1.2.0", "", "API", o, fake.NewClientset(), o, nil, nil, nil).Run(ctx, 1)
	// Output:
	// APIDeploymentAvailable=False: a precondition is not fulfilled: no certificate yet
	// APIDeploymentProgressing=False: a precondition is not fulfilled: no certificate yet
	// APIDeploymentDegraded=True: a precondition is not fulfilled: no certificate yet
	// APIWorkloadDegraded=True: a precondition is not fulfilled: no certificate yet
}

func ExampleEnsureAtMostOnePodPerNode() {
	app := map[string]string{"app": "api"}
	spec := appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: app}}
	spec.Template.Labels = app
	for range 2 {
		if err := workload.EnsureAtMostOnePodPerNode(&spec); err != nil {
			panic(err)
		}
	}
	for _, term := range spec.Template.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		hash := term.LabelSelector.MatchLabels[workload.TemplateHashLabel]
		fmt.Println(term.TopologyKey, hash == spec.Template.Labels[workload.TemplateHashLabel])
	}
	// Output: kubernetes.io/hostname true
}
