package awssim

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"time"
)

const (
	maxBatch             = 10
	maxWaitSeconds       = 20
	maxVisibilitySeconds = 12 * 60 * 60
)

var sqsService = &service{
	name: "sqs", contentType: awsJSON10, quick: true,
	throttled: "RequestThrottled", unsigned: "MissingAuthenticationToken", expired: "ExpiredToken",
	queryCodes: map[string]string{
		"AccessDeniedException":        "AccessDenied",
		"QueueDoesNotExist":            "AWS.SimpleQueueService.NonExistentQueue",
		"MessageNotInflight":           "AWS.SimpleQueueService.MessageNotInflight",
		"EmptyBatchRequest":            "AWS.SimpleQueueService.EmptyBatchRequest",
		"TooManyEntriesInBatchRequest": "AWS.SimpleQueueService.TooManyEntriesInBatchRequest",
		"BatchEntryIdsNotDistinct":     "AWS.SimpleQueueService.BatchEntryIdsNotDistinct",
	},
	actions: map[string]action{
		"GetQueueUrl":        {run: (*Sim).getQueueURL, accepts: "QueueName QueueOwnerAWSAccountId"},
		"GetQueueAttributes": {run: (*Sim).getQueueAttributes, accepts: "QueueUrl AttributeNames"},
		"ReceiveMessage": {
			run: (*Sim).receiveMessage, wait: (*Sim).awaitMessage,
			accepts: "QueueUrl MaxNumberOfMessages WaitTimeSeconds VisibilityTimeout AttributeNames MessageSystemAttributeNames MessageAttributeNames",
		},
		"SendMessage":             {run: (*Sim).sendMessage, effect: changes, accepts: "QueueUrl MessageBody"},
		"DeleteMessage":           {run: (*Sim).deleteMessage, effect: changes, accepts: "QueueUrl ReceiptHandle"},
		"DeleteMessageBatch":      {run: (*Sim).deleteMessageBatch, effect: changes, accepts: "QueueUrl Entries"},
		"ChangeMessageVisibility": {run: (*Sim).changeMessageVisibility, effect: changes, accepts: "QueueUrl ReceiptHandle VisibilityTimeout"},
	},
}

// targetQueue returns the queue that a request names, or the first error in the
// request's parameters. Call it after reading all other parameters. Like SQS,
// it uses the account and name in the queue URL, and ignores the host.
func (s *Sim) targetQueue(r *request) (*queue, error) {
	rest, name := path.Split(r.required("QueueUrl"))
	if r.err != nil {
		return nil, r.err
	}
	if path.Base(rest) != s.account {
		name = ""
	}
	return s.queue(name)
}

func checksum(body string) string { return fmt.Sprintf("%x", md5.Sum([]byte(body))) }

func (s *Sim) getQueueURL(r *request) (reply, error) {
	name := r.required("QueueName")
	if cmp.Or(r.get("QueueOwnerAWSAccountId"), s.account) != s.account {
		name = ""
	}
	q, err := s.queue(name)
	if r.fail(err); r.err != nil {
		return nil, r.err
	}
	return jsonReply(map[string]string{"QueueUrl": q.URL}), nil
}

// pick returns the attributes that were asked for, by name or as "All".
func pick(attributes map[string]string, names []string) map[string]string {
	if !slices.Contains(names, "All") {
		maps.DeleteFunc(attributes, func(name, _ string) bool { return !slices.Contains(names, name) })
	}
	return attributes
}

func (s *Sim) getQueueAttributes(r *request) (reply, error) {
	q, err := s.targetQueue(r)
	if err != nil {
		return nil, err
	}
	visible := len(q.visible())
	attributes := map[string]string{
		"QueueArn":                              q.ARN,
		"ApproximateNumberOfMessages":           strconv.Itoa(visible),
		"ApproximateNumberOfMessagesNotVisible": strconv.Itoa(len(q.messages) - visible),
		"ApproximateNumberOfMessagesDelayed":    "0",
		"CreatedTimestamp":                      strconv.FormatInt(q.created.Unix(), 10),
		"LastModifiedTimestamp":                 strconv.FormatInt(q.created.Unix(), 10),
		"VisibilityTimeout":                     strconv.Itoa(int(q.visibility().Seconds())),
		"MessageRetentionPeriod":                strconv.Itoa(int(q.retention().Seconds())),
		"MaximumMessageSize":                    strconv.Itoa(maxRequestBytes),
		"DelaySeconds":                          "0",
		"ReceiveMessageWaitTimeSeconds":         "0",
		"SqsManagedSseEnabled":                  "true",
	}
	if q.EventBridge {
		const policy = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"Service":"events.amazonaws.com"},"Action":"sqs:SendMessage","Resource":%q}]}`
		attributes["Policy"] = fmt.Sprintf(policy, q.ARN)
	}
	// These names are valid even when the queue has no value for them. The
	// attributes of FIFO queues are not valid for a standard queue.
	optional := []string{"All", "Policy", "RedrivePolicy", "RedriveAllowPolicy", "KmsMasterKeyId", "KmsDataKeyReusePeriodSeconds"}
	names := r.list("AttributeNames")
	for _, name := range names {
		if attributes[name] == "" && !slices.Contains(optional, name) {
			return nil, apiError("InvalidAttributeName", "Unknown Attribute %s.", name)
		}
	}
	return jsonReply(map[string]map[string]string{"Attributes": pick(attributes, names)}), nil
}

// awaitMessage blocks a long poll until a message is visible or WaitTimeSeconds
// has passed. It returns at once for an invalid request, which receiveMessage
// then rejects.
func (s *Sim) awaitMessage(ctx context.Context, r *request) {
	end := time.Now().Add(time.Duration(r.number("WaitTimeSeconds", 0, maxWaitSeconds)) * time.Second)
	for ctx.Err() == nil && time.Now().Before(end) {
		changed, next := s.nextMessage(r)
		if changed == nil {
			return
		}
		timer := time.NewTimer(time.Until(sooner(end, next)))
		select {
		case <-ctx.Done():
		case <-changed:
		case <-timer.C:
		}
		timer.Stop()
	}
}

// nextMessage returns what a long poll should wait for: a channel that is
// closed when the queue changes, and the next time at which a message may
// appear. The channel is nil if the poll need not wait.
func (s *Sim) nextMessage(r *request) (changed <-chan struct{}, next time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance()
	q, err := s.targetQueue(r)
	if err != nil || len(q.visible()) > 0 {
		return nil, next
	}
	next = s.nextDue()
	for _, m := range q.messages {
		next = sooner(next, m.hiddenUntil)
	}
	return q.changed, next
}

func (s *Sim) receiveMessage(r *request) (reply, error) {
	r.number("WaitTimeSeconds", 0, maxWaitSeconds)
	most := cmp.Or(r.number("MaxNumberOfMessages", 1, maxBatch), 1)
	hidden := time.Duration(r.number("VisibilityTimeout", 0, maxVisibilitySeconds)) * time.Second
	names := slices.Concat(r.list("AttributeNames"), r.list("MessageSystemAttributeNames"))
	q, err := s.targetQueue(r)
	if err != nil {
		return nil, err
	}
	if !r.has("VisibilityTimeout") {
		hidden = q.visibility()
	}
	type received struct {
		ID                             string `json:"MessageId"`
		ReceiptHandle, Body, MD5OfBody string
		Attributes                     map[string]string `json:",omitempty"`
	}
	var answer struct {
		Messages []received `json:",omitempty"`
	}
	now, visible := time.Now(), q.visible()
	for _, m := range visible[:min(most, len(visible))] {
		m.Receives++
		m.firstReceived, m.hiddenUntil = sooner(m.firstReceived, now), now.Add(hidden)
		m.handle = base64.StdEncoding.EncodeToString([]byte(s.newUUID()))
		q.handles[m.handle] = true
		answer.Messages = append(answer.Messages, received{m.ID, m.handle, m.Body, checksum(m.Body), pick(map[string]string{
			"SentTimestamp":                    strconv.FormatInt(m.Sent.UnixMilli(), 10),
			"ApproximateReceiveCount":          strconv.Itoa(m.Receives),
			"ApproximateFirstReceiveTimestamp": strconv.FormatInt(m.firstReceived.UnixMilli(), 10),
		}, names)})
	}
	return jsonReply(answer), nil
}

func (s *Sim) sendMessage(r *request) (reply, error) {
	body := r.required("MessageBody")
	for _, c := range body {
		if c < ' ' && c != '\t' && c != '\n' && c != '\r' || c == 0xFFFE || c == 0xFFFF {
			r.fail(apiError("InvalidMessageContents", "Invalid binary character '#x%X' was found in the message body.", c))
		}
	}
	q, err := s.targetQueue(r)
	if err != nil {
		return nil, err
	}
	return jsonReply(map[string]string{"MessageId": s.enqueue(q, body), "MD5OfMessageBody": checksum(body)}), nil
}

func (s *Sim) deleteMessage(r *request) (reply, error) {
	handle := r.required("ReceiptHandle")
	q, err := s.targetQueue(r)
	if err != nil {
		return nil, err
	}
	return jsonReply(struct{}{}), q.delete(handle)
}

func (s *Sim) deleteMessageBatch(r *request) (reply, error) {
	var ids, handles []string
	for i := 1; r.hasUnder(member("Entries", i)); i++ {
		ids = append(ids, r.required(member("Entries", i)+".Id"))
		handles = append(handles, r.required(member("Entries", i)+".ReceiptHandle"))
	}
	q, err := s.targetQueue(r)
	switch {
	case err != nil:
		return nil, err
	case len(ids) == 0:
		return nil, apiError("EmptyBatchRequest", "There should be at least one DeleteMessageBatchRequestEntry in the request.")
	case len(ids) > maxBatch:
		return nil, apiError("TooManyEntriesInBatchRequest", "Maximum number of entries per request are %d. You have sent %d.", maxBatch, len(ids))
	case len(union(ids, nil)) < len(ids):
		return nil, apiError("BatchEntryIdsNotDistinct", "Two or more batch entries in the request have the same Id.")
	case slices.ContainsFunc(ids, func(id string) bool { return !queueName.MatchString(id) }): // The two have one form.
		return nil, apiError("InvalidBatchEntryId", "A batch entry id can only contain alphanumeric characters, hyphens and underscores. It can be at most 80 letters long.")
	}
	type result struct {
		ID            string `json:"Id"`
		Code, Message string `json:",omitempty"`
		SenderFault   bool   `json:",omitempty"`
	}
	answer := map[string][]result{"Successful": {}, "Failed": {}}
	for i, id := range ids {
		if err := q.delete(handles[i]); err != nil {
			answer["Failed"] = append(answer["Failed"], result{id, asError(err).Code, asError(err).Message, true})
		} else {
			answer["Successful"] = append(answer["Successful"], result{ID: id})
		}
	}
	return jsonReply(answer), nil
}

func (s *Sim) changeMessageVisibility(r *request) (reply, error) {
	r.required("VisibilityTimeout")
	handle, seconds := r.required("ReceiptHandle"), r.number("VisibilityTimeout", 0, maxVisibilitySeconds)
	q, err := s.targetQueue(r)
	if err != nil {
		return nil, err
	}
	m, err := q.receipt(handle)
	if err != nil {
		return nil, err
	}
	if m == nil || !m.hiddenUntil.After(time.Now()) {
		return nil, apiError("MessageNotInflight", "The specified message isn't in flight.")
	}
	m.hiddenUntil = time.Now().Add(time.Duration(seconds) * time.Second)
	q.wake()
	return jsonReply(struct{}{}), nil
}
