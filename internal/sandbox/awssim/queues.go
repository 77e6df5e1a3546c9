package awssim

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"
)

const (
	defaultVisibility = 30 * time.Second
	defaultRetention  = 4 * 24 * time.Hour
)

// Queue is a standard SQS queue.
type Queue struct {
	Name string
	// EventBridge makes the queue a target of rules for every event of EC2, Auto Scaling and AWS Health.
	EventBridge bool
	// VisibilityTimeout is 30 s and Retention 4 days if zero.
	VisibilityTimeout, Retention time.Duration
	// Duplicates stores each new message twice, under one id, so that it comes again after it was deleted.
	Duplicates bool
	// Reorders hands out the newest message first.
	Reorders bool

	// URL, ARN and TopicARN are reported, and cannot be set. TopicARN is an SNS topic to which the queue
	// subscribes. Either ARN can be the target of a [Hook].
	URL, ARN, TopicARN string
}

// Message is a message that has been neither deleted nor kept past its queue's retention.
type Message struct {
	ID, Body string
	Sent     time.Time
	// Receives counts how often the message was handed out.
	Receives int

	firstReceived, hiddenUntil time.Time
	// handle is the receipt handle from the latest receive. Older handles do not
	// delete the message.
	handle string
}

type queue struct {
	Queue
	created  time.Time
	messages []*Message
	// handles holds every receipt handle that the queue has issued.
	handles map[string]bool
	// changed is closed, and made anew, whenever a long poll should look again.
	changed chan struct{}
}

var queueName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,80}$`)

// AddQueue adds an empty queue. Its URL has AWS's form: clients send it as a parameter to their endpoint.
func (s *Sim) AddQueue(spec Queue) (Queue, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !queueName.MatchString(spec.Name) || s.queues[spec.Name] != nil {
		return Queue{}, fmt.Errorf("the queue name %q is not valid, or is taken", spec.Name)
	}
	spec.URL = fmt.Sprintf("https://sqs.%s.amazonaws.com/%s/%s", s.region, s.account, spec.Name)
	spec.ARN, spec.TopicARN = s.arn("sqs", spec.Name), s.arn("sns", spec.Name)
	s.queues[spec.Name] = &queue{Queue: spec, created: time.Now(), handles: map[string]bool{}, changed: make(chan struct{})}
	return spec, nil
}

func (s *Sim) arn(service, resource string) string {
	return fmt.Sprintf("arn:aws:%s:%s:%s:%s", service, s.region, s.account, resource)
}

// EditQueue changes a queue's settings. The function must not call the Sim.
func (s *Sim) EditQueue(name string, edit func(*Queue)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, err := s.queue(name)
	if err != nil {
		return err
	}
	next := q.Queue
	edit(&next)
	next.Name, next.URL, next.ARN, next.TopicARN = q.Name, q.URL, q.ARN, q.TopicARN
	q.Queue = next
	return nil
}

// Send puts a body on a queue as it is, even one that SendMessage would refuse.
func (s *Sim) Send(queue, body string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, err := s.queue(queue)
	if err == nil {
		s.enqueue(q, body)
	}
	return err
}

// Messages returns what a queue holds, hidden or not, oldest first.
func (s *Sim) Messages(queue string) []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, err := s.queue(queue)
	if err != nil {
		return nil
	}
	var messages []Message
	for _, m := range q.messages {
		messages = append(messages, *m)
	}
	return messages
}

// queue returns the named queue, after dropping the messages that have outlived
// its retention period.
func (s *Sim) queue(name string) (*queue, error) {
	q := s.queues[name]
	if q == nil {
		return nil, apiError("QueueDoesNotExist", "The specified queue does not exist.")
	}
	q.messages = slices.DeleteFunc(q.messages, func(m *Message) bool { return time.Since(m.Sent) > q.retention() })
	return q, nil
}

func (q *queue) retention() time.Duration  { return cmp.Or(q.Retention, defaultRetention) }
func (q *queue) visibility() time.Duration { return cmp.Or(q.VisibilityTimeout, defaultVisibility) }

func (q *queue) wake() {
	close(q.changed)
	q.changed = make(chan struct{})
}

func (s *Sim) enqueue(q *queue, body string) (id string) {
	m := Message{ID: s.newUUID(), Body: body, Sent: time.Now()}
	if q.messages = append(q.messages, new(m)); q.Duplicates {
		q.messages = append(q.messages, new(m))
	}
	q.wake()
	return m.ID
}

// visible returns the messages that can be received, in the order in which they are handed out.
func (q *queue) visible() []*Message {
	now := time.Now()
	messages := slices.DeleteFunc(slices.Clone(q.messages), func(m *Message) bool { return m.hiddenUntil.After(now) })
	if q.Reorders {
		slices.Reverse(messages)
	}
	return messages
}

// receipt returns the message whose latest receipt handle is the given one. It
// returns nil for an outdated handle, and an error for one that the queue never
// issued.
func (q *queue) receipt(handle string) (*Message, error) {
	if !q.handles[handle] {
		return nil, apiError("ReceiptHandleIsInvalid", "The input receipt handle %q is not a valid receipt handle.", handle)
	}
	if i := slices.IndexFunc(q.messages, func(m *Message) bool { return m.handle == handle }); i >= 0 {
		return q.messages[i], nil
	}
	return nil, nil
}

func (q *queue) delete(handle string) error {
	m, err := q.receipt(handle)
	q.messages = slices.DeleteFunc(q.messages, func(other *Message) bool { return other == m })
	return err
}
