package interruption

import (
	"context"
	"sync"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/berth-k8s/berth/internal/kube/gauges"
)

// result is what became of a message. Every result but postponed deletes the
// message from the queue.
type result string

const (
	recorded result = "recorded"
	// repeated means that a NodeReplacement already deals with it.
	repeated result = "repeated"
	// polled means that it triggered a poll of the instance statuses.
	polled result = "polled"
	// foreign means another account or region, or an instance that has no Node here.
	foreign result = "foreign"
	ignored result = "ignored"
	old     result = "old"
	// limited means that a rebalance recommendation was over the rate limit.
	limited result = "limited"
	// unconfirmed means that AWS's describe call does not show what it announced.
	unconfirmed result = "unconfirmed"
	unreadable  result = "unreadable"
	postponed   result = "postponed"
)

const (
	sourceQueue  = "queue"
	sourceStatus = "status"
	sourceHooks  = "hooks"
)

var (
	messages = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "berth_interruption_messages_total",
		Help: "Messages received from the interruption queue, by what became of them.",
	}, []string{"result"})
	notices = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "berth_interruption_notices_total",
		Help: "NodeReplacements created for notices from AWS, by cause.",
	}, []string{"cause"})
	sourceFailing = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "berth_interruption_source_failing",
		Help: "1 if this replica's last try of a source of notices failed: queue, status or hooks.",
	}, []string{"source"})
)

// The series start at zero, or a query would miss their first increase.
func init() {
	for _, source := range []string{sourceQueue, sourceStatus, sourceHooks} {
		sourceFailing.WithLabelValues(source)
	}
	for _, r := range []result{recorded, repeated, polled, foreign, ignored, old, limited, unconfirmed, unreadable, postponed} {
		messages.WithLabelValues(string(r))
	}
	for cause := range namePrefixes {
		notices.WithLabelValues(string(cause))
	}
}

// sourceHealth exports whether a source works, and logs when that or the reason changes.
type sourceHealth struct {
	name string
	log  logr.Logger

	mu      sync.Mutex
	failure string
}

func (s *sourceHealth) report(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	sourceFailing.WithLabelValues(s.name).Set(gauges.Flag(err != nil))
	switch {
	case err != nil && err.Error() != s.failure:
		s.failure = err.Error()
		s.log.Error(err, "A source of interruption notices fails; Berth keeps trying", "source", s.name)
	case err == nil && s.failure != "":
		s.failure = ""
		s.log.Info("A source of interruption notices works again", "source", s.name)
	}
}
