package cloud

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

const (
	// longPoll and receiveBatch are the most that SQS allows.
	longPoll     = 20 * time.Second
	receiveBatch = 10
)

var (
	getQueueURL        = queueAction("GetQueueUrl", false, 0)
	getQueueAttributes = queueAction("GetQueueAttributes", false, 0)
	// Receiving counts as mutating, and so is fenced, because it would hide
	// messages from a new leader.
	receiveMessage = queueAction("ReceiveMessage", true, longPoll)
	deleteMessage  = queueAction("DeleteMessage", true, 0)
)

// queueAction describes an action of SQS. A standard queue has no rate limit to speak of, so the bucket only stops a runaway loop.
func queueAction(name string, mutates bool, waits time.Duration) action {
	return action{service: serviceSQS, name: name, size: 1000, refill: 300, mutates: mutates, waits: waits}.withMetrics()
}

// Message is one receipt of a message from a queue.
type Message struct{ ID, Receipt, Body string }

// QueueURL returns the URL of a queue that is given by its name or its URL.
func (c *Client) QueueURL(ctx context.Context, queue string) (string, error) {
	if err := CheckQueue(queue, c.Region()); err != nil {
		return "", err
	}
	if strings.Contains(queue, "/") {
		return queue, nil
	}
	out, err := call(ctx, c, getQueueURL, c.sqs.GetQueueUrl, &sqs.GetQueueUrlInput{QueueName: &queue})
	if err != nil {
		return "", err
	}
	if aws.ToString(out.QueueUrl) == "" {
		return "", incomplete(getQueueURL, "a URL")
	}
	return *out.QueueUrl, nil
}

// Receive waits up to 20 s for messages. hide is the visibility timeout: a
// message that is not deleted is delivered again after it.
func (c *Client) Receive(ctx context.Context, queueURL string, hide time.Duration) ([]Message, error) {
	out, err := call(ctx, c, receiveMessage, c.sqs.ReceiveMessage, &sqs.ReceiveMessageInput{
		QueueUrl: &queueURL, MaxNumberOfMessages: receiveBatch, WaitTimeSeconds: int32(longPoll.Seconds()), VisibilityTimeout: int32(hide.Seconds()),
	})
	if err != nil {
		return nil, err
	}
	messages := make([]Message, len(out.Messages))
	for i, m := range out.Messages {
		messages[i] = Message{ID: aws.ToString(m.MessageId), Receipt: aws.ToString(m.ReceiptHandle), Body: aws.ToString(m.Body)}
	}
	return messages, nil
}

// DeleteMessage removes a message from its queue. SQS may still deliver a
// duplicate.
func (c *Client) DeleteMessage(ctx context.Context, queueURL string, m Message) error {
	_, err := call(ctx, c, deleteMessage, c.sqs.DeleteMessage, &sqs.DeleteMessageInput{QueueUrl: &queueURL, ReceiptHandle: &m.Receipt})
	return err
}

// Queue holds the attributes of an SQS queue.
type Queue struct {
	// Policy is the JSON that says who else may use the queue, or "".
	Policy string
	// Waiting is about how many messages could be received now.
	Waiting int
	// Delay is how long each new message is held back.
	Delay time.Duration
}

// Queue describes a queue, and leaves its messages alone.
func (c *Client) Queue(ctx context.Context, queueURL string) (Queue, error) {
	out, err := call(ctx, c, getQueueAttributes, c.sqs.GetQueueAttributes,
		&sqs.GetQueueAttributesInput{QueueUrl: &queueURL, AttributeNames: []types.QueueAttributeName{types.QueueAttributeNameAll}})
	if err != nil {
		return Queue{}, err
	}
	number := func(name types.QueueAttributeName) int {
		n, _ := strconv.Atoi(out.Attributes[string(name)]) // One that is absent is 0.
		return n
	}
	return Queue{
		Policy: out.Attributes[string(types.QueueAttributeNamePolicy)], Waiting: number(types.QueueAttributeNameApproximateNumberOfMessages),
		Delay: time.Duration(number(types.QueueAttributeNameDelaySeconds)) * time.Second,
	}, nil
}
