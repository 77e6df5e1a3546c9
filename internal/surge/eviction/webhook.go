// Package eviction is the validating webhook on pods/eviction. It holds
// anybody's eviction of a pod until a stand-in, which is an extra copy of the
// pod, is Ready.
//
// For a pod that can surge and whose owner needs it, the webhook creates a
// Surge and answers 429, the one refusal that every caller with retry logic
// retries. The Surge controller does the rest, and evicts the pod if the caller
// has not. The Surge is all that Berth's replicas share: each of them serves
// the webhook, and none needs the leader's lease for that.
//
// The webhook can only delay an eviction. The API server still checks the pod's
// PodDisruptionBudget afterwards. Whenever Berth is in doubt or meets an error,
// the eviction goes through as it would without Berth.
package eviction

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/sleep"
)

const (
	// Path is where the webhook is served, with the Gate's secret after it.
	Path = "/validate-v1-eviction/"
	// ProbePod is a pod name for testing that the API server reaches the webhook,
	// which fails open and so would otherwise fail silently. The webhook refuses
	// a dry-run eviction of a pod that has this name and does not exist.
	ProbePod = "webhook-probe.berth.dev"
	// ProbeReply is the message of that refusal.
	ProbeReply = "Berth's eviction webhook answers"

	// DefaultHold leaves time to launch a node and start a pod there. It is a third of what EKS allows a node's drain.
	DefaultHold = 5 * time.Minute

	// requestTime is within the timeoutSeconds of the chart's webhook.
	requestTime = 8 * time.Second
	// keepAlive is how often Start uses the shared watches, which stop when
	// nobody has used them for a while.
	keepAlive = 20 * time.Second
)

// Config is what the webhook depends on.
type Config struct {
	// Client reads from the API server. Its writes must not need the lease.
	Client client.Client
	// State is the Get of a state.Watcher that runs on this replica.
	State  func(context.Context) (*state.State, error)
	Events record.EventRecorder
	// LongestHold bounds every hold.
	LongestHold time.Duration
}

// Webhook answers from watched state. It makes requests of its own only to begin a hold.
type Webhook struct {
	config Config
	// cluster is nil until the watches have listed everything.
	cluster         atomic.Pointer[state.State]
	recentEvictions recentEvictions
}

// New returns a Webhook that lets everything through until it has been started and is Ready.
func New(config Config) *Webhook { return &Webhook{config: config} }

// NeedLeaderElection is false, because every replica serves webhooks.
func (*Webhook) NeedLeaderElection() bool { return false }

// Start keeps the watches running until ctx ends.
func (w *Webhook) Start(ctx context.Context) error {
	for {
		cluster, err := w.config.State(ctx)
		if ctx.Err() != nil {
			return nil
		}
		pause := keepAlive
		if w.cluster.Store(cluster); err != nil {
			log.FromContext(ctx).Error(err, "Evictions are not held for now")
			pause = time.Second
		}
		if sleep.For(ctx, pause) != nil {
			return nil
		}
	}
}

var errNotWatching = errors.New("the cluster has not been read yet")

// Ready is a readiness check.
func (w *Webhook) Ready(*http.Request) error {
	if w.cluster.Load() == nil {
		return errNotWatching
	}
	return nil
}

// Handle implements admission.Handler.
func (w *Webhook) Handle(ctx context.Context, review admission.Request) (response admission.Response) {
	began := time.Now()
	var (
		v   answer
		err error
	)
	defer func() {
		// controller-runtime would answer a panic with a refusal of code 500, which fails a drain.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
		if err != nil {
			log.FromContext(ctx).Error(err, "Letting an eviction through", "pod", review.Namespace+"/"+review.Name)
			v = answer{decision: failedOpen}
		}
		response = v.response()
		observe(v.decision, time.Since(began))
	}()
	v, err = w.review(ctx, review)
	return response
}

// review decides on one eviction, and begins a hold if the pod needs one and
// has no Surge yet.
func (w *Webhook) review(ctx context.Context, review admission.Request) (answer, error) {
	cluster := w.cluster.Load()
	if cluster == nil {
		return answer{}, errNotWatching
	}
	r, err := requestOf(review)
	if err != nil {
		return answer{}, err
	}
	v := decide(cluster, r, &w.recentEvictions, time.Now())
	if v.decision != held || v.surge != nil {
		return v, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	begun, err := w.beginHold(ctx, cluster, r, v.pod)
	if begun.decision == holdOver && v.why != "" {
		return answer{decision: borrowed, why: v.why}, nil
	}
	return begun, err
}

// request is what a caller asks for.
type request struct {
	namespace, pod, user string
	dryRun               bool
	// optsOut means that the Eviction itself has the annotation berth.dev/surge: "false", as Berth's own do.
	optsOut       bool
	preconditions metav1.Preconditions
	grace         *int64
}

func requestOf(review admission.Request) (request, error) {
	// policy/v1beta1, which cluster-autoscaler sends, has the same fields.
	var eviction policyv1.Eviction
	if err := json.Unmarshal(review.Object.Raw, &eviction); err != nil {
		return request{}, fmt.Errorf("reading the Eviction: %w", err)
	}
	options := ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{})
	return request{
		namespace: review.Namespace, pod: review.Name, user: cmp.Or(review.UserInfo.Username, "an unknown user"),
		// kubectl drain --dry-run=server sets dryRun only in the Eviction's body,
		// and the review's own field reflects only the URL.
		dryRun:        ptr.Deref(review.DryRun, false) || len(options.DryRun) > 0,
		optsOut:       pods.IsFalse(eviction.Annotations[v1alpha1.SurgeAnnotation]),
		preconditions: ptr.Deref(options.Preconditions, metav1.Preconditions{}), grace: options.GracePeriodSeconds,
	}, nil
}

func (v answer) response() admission.Response {
	message := ProbeReply
	switch v.decision {
	case probe:
	case borrowed:
		message = "Cannot evict the pod yet: " + v.why
	case held:
		message = fmt.Sprintf("Berth starts the pod's successor first, and holds this eviction until that is Ready, or until %s at the latest. Surge %s: %s",
			holdEnd(v.surge).UTC().Format(time.RFC3339), v.surge.Name, cmp.Or(v.surge.Status.Message, "creating a stand-in"))
	default:
		return admission.Allowed("")
	}
	// Leave out retryAfterSeconds. With it, client-go would repeat the call by
	// itself, and stall a caller that evicts one pod after another.
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests, Message: message,
	}}}
}
