package queueinformer

import (
	"errors"
	"sync"

	"github.com/bombsimon/logrusr/v4"
	"github.com/go-logr/logr"
	"github.com/sirupsen/logrus"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/berth-k8s/berth/pkg/queueinformer/kubestate"
	"github.com/berth-k8s/berth/pkg/queueinformer/metrics"
)

// rateLimitingQueue is the untyped queue that the public signatures name.
type rateLimitingQueue = workqueue.RateLimitingInterface //nolint:staticcheck // Upstream's signatures use this type.

// defaultLogger writes to standard error. Nobody else can reach it to change it, so it is shared.
var defaultLogger = sync.OnceValue(func() *logr.Logger { return fromLogrus(logrus.New()) })

// fromLogrus returns nil for a nil logger, so that validation rejects it.
func fromLogrus(logger *logrus.Logger) *logr.Logger {
	if logger == nil {
		return nil
	}
	// By default logrusr turns values into JSON. Leave that to the caller's logrus formatter.
	return new(logrusr.New(logger, logrusr.WithFormatter(func(value any) any { return value })))
}

type queueInformerConfig struct {
	provider   metrics.MetricsProvider
	log        *logr.Logger
	queue      rateLimitingQueue
	queueSet   bool // the default queue starts a goroutine, so it is made last and only if needed
	informer   cache.SharedIndexInformer
	indexer    cache.Indexer
	keyFunc    KeyFunc
	customKeys bool
	syncer     kubestate.Syncer
	unlimited  bool
}

func (c *queueInformerConfig) validate(needCache bool) error {
	switch {
	case c.provider == nil:
		return errors.New("nil metrics provider")
	case c.log == nil:
		return errors.New("nil logger")
	case c.queueSet && c.queue == nil:
		return errors.New("nil queue")
	case needCache && c.indexer == nil && c.informer == nil:
		return errors.New("nil indexer and informer")
	case c.keyFunc == nil:
		return errors.New("nil key function")
	case c.syncer == nil:
		return errors.New("nil syncer")
	}
	return nil
}

// Option configures a [QueueInformer].
type Option func(config *queueInformerConfig)

// WithMetricsProvider sets the hook that each informer event calls. The default does nothing.
func WithMetricsProvider(provider metrics.MetricsProvider) Option {
	return func(c *queueInformerConfig) { c.provider = provider }
}

// WithLogger sets where problems with events are logged; failed syncs go to the operator's
// logger. The default writes to standard error.
func WithLogger(logger *logrus.Logger) Option {
	return func(c *queueInformerConfig) { c.log = fromLogrus(logger) }
}

// WithLogr is [WithLogger] for a logr logger.
func WithLogr(logger logr.Logger) Option {
	return func(c *queueInformerConfig) { c.log = &logger }
}

// WithQueue sets the queue, which the operator shuts down when it stops. The default is a
// new one with client-go's default rate limiter.
func WithQueue(queue workqueue.RateLimitingInterface) Option { //nolint:staticcheck // Upstream's signatures use this type.
	return func(c *queueInformerConfig) { c.queue, c.queueSet = queue, true }
}

// WithInformer sets the informer whose events fill the queue.
func WithInformer(informer cache.SharedIndexInformer) Option {
	return func(c *queueInformerConfig) { c.informer = informer }
}

// WithIndexer sets the cache in which keys are looked up. The default is the informer's.
func WithIndexer(indexer cache.Indexer) Option {
	return func(c *queueInformerConfig) { c.indexer = indexer }
}

// WithKeyFunc sets how an object becomes a key of the indexer. The default gives
// "namespace/name", or "name" for an object without a namespace.
func WithKeyFunc(keyFunc KeyFunc) Option {
	return func(c *queueInformerConfig) { c.keyFunc, c.customKeys = keyFunc, true }
}

// WithSyncer sets what is done with each event. There is no default.
func WithSyncer(syncer kubestate.Syncer) Option {
	return func(c *queueInformerConfig) { c.syncer = syncer }
}

// WithUnlimitedRetries retries a failed sync, of a delete too, until it succeeds or the
// operator stops.
func WithUnlimitedRetries() Option {
	return func(c *queueInformerConfig) { c.unlimited = true }
}

type operatorConfig struct {
	queueInformers []*QueueInformer
	informers      []cache.SharedIndexInformer
	log            *logr.Logger
	workers        int
}

// OperatorOption configures an [Operator].
type OperatorOption func(*operatorConfig)

// WithOperatorLogger sets where start-up and failed syncs are logged. The default writes to
// standard error.
func WithOperatorLogger(logger *logrus.Logger) OperatorOption {
	return func(c *operatorConfig) { c.log = fromLogrus(logger) }
}

// WithOperatorLogr is [WithOperatorLogger] for a logr logger.
func WithOperatorLogr(logger logr.Logger) OperatorOption {
	return func(c *operatorConfig) { c.log = &logger }
}

// WithQueueInformers registers queue informers, and the informers they have. It may be given more than once.
func WithQueueInformers(queueInformers ...*QueueInformer) OperatorOption {
	return func(c *operatorConfig) { c.queueInformers = append(c.queueInformers, queueInformers...) }
}

// WithInformers registers informers for the operator to start and wait for. It may be given more than once.
func WithInformers(informers ...cache.SharedIndexInformer) OperatorOption {
	return func(c *operatorConfig) { c.informers = append(c.informers, informers...) }
}

// WithNumWorkers sets how many syncs each queue can run at once: at least 1, by default 2.
func WithNumWorkers(numWorkers int) OperatorOption {
	return func(c *operatorConfig) { c.workers = numWorkers }
}
