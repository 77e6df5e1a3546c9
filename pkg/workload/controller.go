package workload

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"
)

// defaultGrace is how long a pod may be unavailable, unless [Controller.WithGrace] says otherwise.
const defaultGrace = 5 * time.Minute

// ErrPrecondition is wrapped by the error of a sync that found a precondition unmet.
var ErrPrecondition = errors.New("a precondition is not fulfilled")

// Controller keeps the conditions and the version of one Deployment. Call its Add and With
// methods before Run or Sync.
type Controller struct {
	name, targetNamespace, version  string
	operandPrefix, conditionsPrefix string

	operator         OperatorClient
	kube             kubernetes.Interface
	delegate         Delegate
	clusterOperators ClusterOperatorInterface
	events           Recorder
	versions         VersionGetter

	triggers        []trigger
	grace           time.Duration
	pods            corev1listers.PodLister
	removeNamespace bool

	mu      sync.Mutex // held for a whole sync
	history History
	// deployment is the name of the Deployment that the delegate last returned. The version is recorded under it.
	deployment string
}

// NewController returns a controller for the Deployment that delegate keeps in targetNamespace.
//
// Its conditions are DeploymentAvailable, DeploymentProgressing, DeploymentDegraded and
// WorkloadDegraded, each after conditionsPrefix. Once every pod is new and available,
// targetOperandVersion is recorded under the Deployment's name, after operandNamePrefix and a
// dash if there is a prefix. name appears in logs only, and operatorNamespace nowhere.
//
// The last three parameters may be nil. With openshiftClusterConfigClient, it is a precondition
// that the cluster operator kube-apiserver is Available.
func NewController(name, operatorNamespace, targetNamespace, targetOperandVersion, operandNamePrefix, conditionsPrefix string, //nolint:revive // operatorNamespace keeps its place for programs that move here.
	operatorClient OperatorClient,
	kubeClient kubernetes.Interface,
	delegate Delegate,
	openshiftClusterConfigClient ClusterOperatorInterface,
	eventRecorder Recorder,
	versionRecorder VersionGetter,
) *Controller {
	return &Controller{
		name: name, targetNamespace: targetNamespace, version: targetOperandVersion,
		operandPrefix: operandNamePrefix, conditionsPrefix: conditionsPrefix,
		operator: operatorClient, kube: kubeClient, delegate: delegate,
		clusterOperators: openshiftClusterConfigClient, events: eventRecorder, versions: versionRecorder,
		grace: defaultGrace,
	}
}

// WithGrace sets how long a pod may be unavailable, or missing, before the Deployment is Degraded.
func (c *Controller) WithGrace(grace time.Duration) *Controller {
	c.grace = grace
	return c
}

// WithPodLister has pods read from a cache. Without one, they are listed from the API server
// by each sync that finds some of them unavailable.
func (c *Controller) WithPodLister(pods corev1listers.PodLister) *Controller {
	c.pods = pods
	return c
}

// WithNamespaceRemoval has the state [Removed] delete the target namespace, and all that is in it.
func (c *Controller) WithNamespaceRemoval() *Controller {
	c.removeNamespace = true
	return c
}

// Sync does one sync, for callers that do not use Run. They should call it again after an
// error, and after recheck if that is above zero: it is when the next grace ends.
func (c *Controller) Sync(ctx context.Context) (recheck time.Duration, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	spec, _, _, err := c.operator.GetOperatorState()
	if err != nil {
		return 0, fmt.Errorf("read the operator's state: %w", err)
	}
	switch spec.ManagementState {
	case Managed:
		return c.manage(ctx, spec.Generation)
	case Removed:
		return 0, c.remove(ctx)
	case Unmanaged:
	default:
		c.warn("ManagementStateUnknown", "The management state %q is not Managed, Unmanaged or Removed", spec.ManagementState)
	}
	return 0, nil
}

func (c *Controller) manage(ctx context.Context, generation int64) (time.Duration, error) {
	seen := Observation{PreconditionErr: c.checkPreconditions(ctx), History: c.history, Grace: c.grace}
	var deployment *appsv1.Deployment
	var latest bool
	if seen.PreconditionErr == nil {
		var errs []error
		deployment, latest, errs = c.delegate.Sync()
		seen.Deployment, seen.SyncErr = ProgressOf(deployment), errors.Join(errs...)
	}
	if deployment != nil {
		c.deployment = deployment.Name
		if !seen.Deployment.AllAvailable {
			seen.Pods, seen.PodsErr = c.listPods(ctx, deployment)
		}
	}
	seen.Now = time.Now()
	verdict := Judge(seen)
	c.history = verdict.History

	writeErr := c.updateStatus(func(status *OperatorStatus) { c.record(status, verdict, deployment, generation) })
	if verdict.RolledOut && latest {
		c.setVersion(c.version)
	}
	return verdict.Recheck, errors.Join(seen.PreconditionErr, seen.SyncErr, seen.PodsErr, writeErr)
}

func (c *Controller) checkPreconditions(ctx context.Context) error {
	if err := c.checkAPIServer(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrPrecondition, err)
	}
	switch fulfilled, err := c.delegate.PreconditionFulfilled(); {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrPrecondition, err)
	case !fulfilled:
		return ErrPrecondition
	}
	return nil
}

func (c *Controller) checkAPIServer(ctx context.Context) error {
	if c.clusterOperators == nil {
		return nil
	}
	const name = "kube-apiserver"
	operator, err := c.clusterOperators.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		err = fmt.Errorf("cluster operator %s does not exist", name)
	case err != nil:
		return fmt.Errorf("get cluster operator %s: %w", name, err)
	case meta.IsStatusConditionTrue(operator.Conditions, "Available"):
		return nil
	default:
		err = fmt.Errorf("cluster operator %s is not Available", name)
	}
	c.warn("PrereqNotReady", "Waiting: %v", err)
	return err
}

func (c *Controller) listPods(ctx context.Context, d *appsv1.Deployment) ([]*corev1.Pod, error) {
	if d.Spec.Selector == nil {
		return nil, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	if err != nil {
		return nil, fmt.Errorf("read the selector of Deployment %s: %w", d.Name, err)
	}
	if c.pods != nil {
		return c.pods.Pods(c.targetNamespace).List(selector)
	}
	list, err := c.kube.CoreV1().Pods(c.targetNamespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, fmt.Errorf("list the pods of Deployment %s: %w", d.Name, err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}

func (c *Controller) remove(ctx context.Context) error {
	if remover, ok := c.delegate.(Remover); ok {
		if err := remover.Remove(ctx); err != nil {
			return fmt.Errorf("remove the workload: %w", err)
		}
	}
	if c.removeNamespace {
		err := c.kube.CoreV1().Namespaces().Delete(ctx, c.targetNamespace, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete namespace %s: %w", c.targetNamespace, err)
		}
	}
	if err := c.updateStatus(c.erase); err != nil {
		return err
	}
	c.setVersion("")
	c.deployment, c.history = "", History{}
	return nil
}

func (c *Controller) setVersion(version string) {
	if c.versions == nil || c.deployment == "" {
		return
	}
	operand := c.deployment
	if c.operandPrefix != "" {
		operand = c.operandPrefix + "-" + operand
	}
	c.versions.SetVersion(operand, version)
}

func (c *Controller) warn(reason, format string, args ...any) {
	if c.events != nil {
		c.events.Warningf(reason, format, args...)
	}
}
