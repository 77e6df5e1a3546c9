package workloads

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// Annotations of the Deployment.
const (
	// appliedAnnotation holds a hash of the spec that Berth last wrote, and the generation which that write made.
	// Comparing the specs themselves would not work, because defaults and webhooks change what is stored.
	appliedAnnotation = "berth.dev/applied"
	// rolloutAnnotation holds a [rolloutRecord] as JSON.
	rolloutAnnotation = "berth.dev/rollout"
)

const (
	// neverAvailable is a minReadySeconds that no pod reaches. The API server wants the progress deadline to be longer.
	neverAvailable     = math.MaxInt32 - 1
	noProgressDeadline = math.MaxInt32
	// takeOverTime is the least minReadySeconds between rollouts. If someone restarts the Deployment,
	// Berth has that long to take the rollout over before Kubernetes stops an old pod of its own choice.
	takeOverTime = 10 * time.Second
	// progressDeadline is Kubernetes' default.
	progressDeadline = 600
)

// rolloutRecord is what a new leader needs to go on with a canary. It is kept on the
// Deployment, so that one write changes both the template and the record of why.
type rolloutRecord struct {
	// Canary is set from when a template is applied until it has passed or failed.
	Canary *canaryRecord `json:"canary,omitempty"`
	// RolledBack is set from when a canary fails until the Workload's spec changes.
	RolledBack *rollbackRecord `json:"rolledBack,omitempty"`
}

type canaryRecord struct {
	// Template is the hash of the template that is on trial.
	Template string `json:"template"`
	// Previous is the name of the ReplicaSet to go back to.
	Previous string `json:"previous"`
}

type rollbackRecord struct {
	// Spec is the [observation.specID] that failed.
	Spec    string `json:"spec"`
	Message string `json:"message"`
}

func recordOf(d *appsv1.Deployment) (r rolloutRecord) {
	if d == nil || json.Unmarshal([]byte(d.Annotations[rolloutAnnotation]), &r) != nil {
		return rolloutRecord{}
	}
	return r
}

// size is a Deployment's replicas, with the maxSurge and maxUnavailable of its strategy.
type size struct{ replicas, surge, unavailable int }

func sizeOf(d *appsv1.Deployment) size {
	s := size{replicas: int(ptr.Deref(d.Spec.Replicas, 1))}
	if r := d.Spec.Strategy.RollingUpdate; r != nil && r.MaxSurge != nil && r.MaxUnavailable != nil {
		s.surge, s.unavailable = r.MaxSurge.IntValue(), r.MaxUnavailable.IntValue()
	}
	return s
}

func replicasOf(set *appsv1.ReplicaSet) int {
	if set == nil {
		return 0
	}
	return int(ptr.Deref(set.Spec.Replicas, 1))
}

// restingSpec is the Deployment's spec between rollouts. Its strategy matters only if someone else changes the template,
// and only until Berth takes over. It replaces one pod at a time, which is the safest that Kubernetes can do alone.
func restingSpec(name string, t *corev1.PodTemplateSpec, replicas int, s settings) *appsv1.DeploymentSpec {
	minReady := int32(max(s.minReady, takeOverTime) / time.Second)
	return newSpec(name, t, oneAtATime(t, replicas, s), minReady, minReady+progressDeadline)
}

func oneAtATime(t *corev1.PodTemplateSpec, replicas int, s settings) size {
	if s.mayStopFirst() && (!s.maySurge() || !canShareNode(t, t)) {
		return size{replicas: replicas, unavailable: 1}
	}
	return size{replicas: replicas, surge: 1}
}

// steeredSpec is the Deployment's spec during a rollout. Kubernetes never counts a new
// pod as available under it, and so leaves it to Berth to choose which old pods stop.
func steeredSpec(name string, t *corev1.PodTemplateSpec, s size) *appsv1.DeploymentSpec {
	return newSpec(name, t, s, neverAvailable, noProgressDeadline)
}

func isSteered(d *appsv1.Deployment) bool { return d.Spec.MinReadySeconds == neverAvailable }

func newSpec(name string, t *corev1.PodTemplateSpec, s size, minReadySeconds, deadlineSeconds int32) *appsv1.DeploymentSpec {
	return &appsv1.DeploymentSpec{
		Replicas: new(int32(s.replicas)), Selector: selectorFor(name), Template: *t,
		MinReadySeconds: minReadySeconds, ProgressDeadlineSeconds: &deadlineSeconds,
		Strategy: appsv1.DeploymentStrategy{
			Type:          appsv1.RollingUpdateDeploymentStrategyType,
			RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt(s.surge)), MaxUnavailable: new(intstr.FromInt(s.unavailable))},
		},
	}
}

// writtenAt reports whether Berth's last write is the one that made this generation of the Deployment.
func writtenAt(d *appsv1.Deployment, generation int64) bool {
	return strings.HasSuffix(d.Annotations[appliedAnnotation], fmt.Sprintf("/%d", generation))
}

// edited reports whether someone has changed the Deployment's spec or annotations since Berth last wrote it.
func edited(d *appsv1.Deployment) bool { return !writtenAt(d, d.Generation) }

// orphaned reports whether a Deployment was left by an earlier Workload of the same name, which was deleted with
// --cascade=orphan. The label alone proves nothing, since a user may have put it on a Deployment of their own.
func orphaned(d *appsv1.Deployment, name string) bool {
	return metav1.GetControllerOfNoCopy(d) == nil && d.DeletionTimestamp == nil &&
		d.Annotations[appliedAnnotation] != "" && equality.Semantic.DeepEqual(d.Spec.Selector, selectorFor(name))
}

// revise returns what to write so that the Workload's Deployment has the spec and the record, or nil if it has them.
// existing is nil if the Deployment is to be created.
func revise(w *v1alpha1.Workload, existing *appsv1.Deployment, spec *appsv1.DeploymentSpec, record rolloutRecord) (*appsv1.Deployment, error) {
	encodedSpec, err := json.Marshal(spec)
	if err != nil {
		return nil, fmt.Errorf("hash the Deployment: %w", err)
	}
	sum := sha256.Sum256(encodedSpec)
	stamp := func(generation int64) string { return fmt.Sprintf("%x/%d", sum[:8], generation) }

	d := existing.DeepCopy()
	if d == nil {
		d = &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}}
	}
	if !metav1.IsControlledBy(d, w) {
		d.OwnerReferences = append(d.OwnerReferences, *metav1.NewControllerRef(w, v1alpha1.GroupVersion.WithKind("Workload")))
	} else if d.Annotations[appliedAnnotation] == stamp(d.Generation) && d.Labels[v1alpha1.WorkloadLabel] == w.Name && equality.Semantic.DeepEqual(recordOf(d), record) {
		return nil, nil
	}
	// The new stamp is itself a change of the annotations, which raises a Deployment's generation as one of its spec does.
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, appliedAnnotation, stamp(d.Generation+1))
	metav1.SetMetaDataLabel(&d.ObjectMeta, v1alpha1.WorkloadLabel, w.Name)
	delete(d.Annotations, rolloutAnnotation)
	if record != (rolloutRecord{}) {
		encodedRecord, _ := json.Marshal(record) // It holds only strings.
		d.Annotations[rolloutAnnotation] = string(encodedRecord)
	}
	d.Spec = *spec
	return d, nil
}
