// Package events sends pod network's events, each warning with the code of its cause.
package events

import (
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/lru"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
)

// RepeatInterval is how often a lasting warning is sent again. The API server keeps an event for an hour.
const RepeatInterval = 30 * time.Minute

const rememberedWarnings = 10000

// Recorder sends events. It is safe for concurrent use, and never blocks.
type Recorder struct {
	sink record.EventRecorder
	// sent holds the time at which WarnOnce last sent each warning.
	sent *lru.Cache
}

type warning struct {
	about   types.UID
	message string
}

// NewRecorder returns a Recorder that sends to sink.
func NewRecorder(sink record.EventRecorder) *Recorder {
	return &Recorder{sink: sink, sent: lru.New(rememberedWarnings)}
}

// Normal sends an event of type Normal.
func (r *Recorder) Normal(about runtime.Object, reason, message string) {
	r.sink.Event(about, corev1.EventTypeNormal, reason, message)
}

// Warn sends a warning.
func (r *Recorder) Warn(about runtime.Object, reason string, problem cause.Problem) {
	r.sink.AnnotatedEventf(about, map[string]string{cause.Annotation: string(problem.Code)}, corev1.EventTypeWarning, reason, "%s", problem.Message)
}

// WarnOnce sends a warning unless it has sent the same within RepeatInterval.
func (r *Recorder) WarnOnce(about *corev1.ObjectReference, reason string, problem cause.Problem) {
	key := warning{about.UID, problem.Message}
	if at, sent := r.sent.Get(key); sent && time.Since(at.(time.Time)) < RepeatInterval {
		return
	}
	r.sent.Add(key, time.Now())
	r.Warn(about, reason, problem)
}

// ProblemOf returns an error's text, with the cause that it wraps or that EC2's error code stands for.
func ProblemOf(err error) cause.Problem {
	if err == nil {
		return cause.Problem{}
	}
	problem := cause.Problem{Code: cause.Other, Message: err.Error()}
	if wrapped, ok := errors.AsType[cause.Problem](err); ok {
		problem.Code = wrapped.Code
	} else if failure, ok := errors.AsType[*cloud.Error](err); ok {
		problem.Code = codeOf(failure)
	}
	return problem
}

func codeOf(failure *cloud.Error) cause.Code {
	switch {
	case errors.Is(failure, cloud.ErrSubnetFull):
		return cause.SubnetFull
	case errors.Is(failure, cloud.ErrNoPrefix):
		return cause.NoPrefix
	case errors.Is(failure, cloud.ErrGroupsRejected):
		return cause.GroupsRejected
	case errors.Is(failure, cloud.ErrThrottled):
		return cause.Throttled
	case failure.Code == "UnauthorizedOperation":
		return cause.Unauthorized
	case failure.Code == "AuthFailure":
		return cause.Credentials
	case failure.Code == "InvalidParameterValue":
		return cause.InvalidParameter
	case strings.HasSuffix(failure.Code, "LimitExceeded"):
		return cause.Quota
	}
	return cause.Other
}
