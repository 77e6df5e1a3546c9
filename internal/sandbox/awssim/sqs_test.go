package awssim_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

// inbox is a queue and a real client, which checks each body's MD5.
type inbox struct {
	*group
	queue awssim.Queue
	sqs   *sqs.Client
}

func withQueue(t *testing.T, spec awssim.Queue, test func(*testing.T, *inbox)) {
	withGroup(t, func(t *testing.T, g *group) {
		spec.Name = "notices"
		test(t, &inbox{g, must(g.AddQueue(spec)), sqs.NewFromConfig(g.config)})
	})
}

func (q *inbox) receive(waitSeconds int32) []types.Message {
	return must(q.sqs.ReceiveMessage(q.ctx, &sqs.ReceiveMessageInput{
		QueueUrl: &q.queue.URL, MaxNumberOfMessages: 10, WaitTimeSeconds: waitSeconds,
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{"ApproximateReceiveCount"},
	})).Messages
}

func (q *inbox) delete(m types.Message) error {
	return errOf(q.sqs.DeleteMessage(q.ctx, &sqs.DeleteMessageInput{QueueUrl: &q.queue.URL, ReceiptHandle: m.ReceiptHandle}))
}

// drain receives and deletes every message, and returns the bodies.
func (q *inbox) drain() (bodies []string) {
	for batch := q.receive(0); len(batch) > 0; batch = q.receive(0) {
		for _, m := range batch {
			check(q.delete(m))
			bodies = append(bodies, *m.Body)
		}
	}
	return bodies
}

func TestALongPollEndsWithTheFirstMessage(t *testing.T) {
	withQueue(t, awssim.Queue{}, func(t *testing.T, q *inbox) {
		start := time.Now()
		equal(t, len(q.receive(20)), 0)
		equal(t, time.Since(start), 20*time.Second)
		time.AfterFunc(3*time.Second, func() {
			must(q.sqs.SendMessage(q.ctx, &sqs.SendMessageInput{QueueUrl: &q.queue.URL, MessageBody: aws.String(`{"a": "ü<"}`)}))
		})
		equal(t, *q.receive(20)[0].Body, `{"a": "ü<"}`)
		equal(t, time.Since(start), 23*time.Second)
	})
}

func TestAMessageReturnsUntilItsLatestHandleDeletesIt(t *testing.T) {
	withQueue(t, awssim.Queue{VisibilityTimeout: 5 * time.Second}, func(t *testing.T, q *inbox) {
		check(q.Send("notices", "one"))
		start, first := time.Now(), q.receive(0)[0]
		second := q.receive(20)[0]
		equal(t, time.Since(start), 5*time.Second)
		equal(t, second.Attributes, map[string]string{"ApproximateReceiveCount": "2"})
		check(q.delete(first))
		equal(t, len(q.Messages("notices")), 1)

		handBack := func(m types.Message) error {
			return errOf(q.sqs.ChangeMessageVisibility(q.ctx, &sqs.ChangeMessageVisibilityInput{QueueUrl: &q.queue.URL, ReceiptHandle: m.ReceiptHandle}))
		}
		q.wantCode(handBack(first), "AWS.SimpleQueueService.MessageNotInflight")
		check(handBack(second))
		out := must(q.sqs.DeleteMessageBatch(q.ctx, &sqs.DeleteMessageBatchInput{QueueUrl: &q.queue.URL, Entries: []types.DeleteMessageBatchRequestEntry{
			{Id: aws.String("good"), ReceiptHandle: q.receive(0)[0].ReceiptHandle}, {Id: aws.String("bad"), ReceiptHandle: aws.String("made up")},
		}}))
		equal(t, []string{*out.Successful[0].Id, *out.Failed[0].Id, *out.Failed[0].Code}, []string{"good", "bad", "ReceiptHandleIsInvalid"})
		equal(t, len(q.Messages("notices")), 0)
	})
}

func TestAQueueRepeatsReordersAndForgetsMessages(t *testing.T) {
	withQueue(t, awssim.Queue{Duplicates: true, Reorders: true, Retention: time.Minute}, func(t *testing.T, q *inbox) {
		check(q.Send("notices", "old"))
		time.Sleep(2 * time.Minute)
		check(q.Send("notices", "one"))
		check(q.Send("notices", "two"))
		out := must(q.sqs.GetQueueAttributes(q.ctx, &sqs.GetQueueAttributesInput{
			QueueUrl: &q.queue.URL, AttributeNames: []types.QueueAttributeName{"ApproximateNumberOfMessages", "MessageRetentionPeriod"},
		}))
		equal(t, out.Attributes, map[string]string{"ApproximateNumberOfMessages": "4", "MessageRetentionPeriod": "60"})
		equal(t, q.drain(), []string{"two", "two", "one", "one"})
	})
}

func TestSQSRefusesAsAWSDoes(t *testing.T) {
	withQueue(t, awssim.Queue{}, func(t *testing.T, q *inbox) {
		find := func(name string) (*sqs.GetQueueUrlOutput, error) {
			return q.sqs.GetQueueUrl(q.ctx, &sqs.GetQueueUrlInput{QueueName: &name})
		}
		equal(t, *must(find("notices")).QueueUrl, q.queue.URL)
		q.wantCode(errOf(find("other")), "AWS.SimpleQueueService.NonExistentQueue")
		q.wantCode(errOf(q.sqs.ReceiveMessage(q.ctx, &sqs.ReceiveMessageInput{QueueUrl: &q.queue.URL, WaitTimeSeconds: 21})), "InvalidParameterValue")
		q.Deny("tester", "sqs:DeleteMessage")
		entries := []types.DeleteMessageBatchRequestEntry{{Id: aws.String("a"), ReceiptHandle: aws.String("a")}}
		q.wantCode(errOf(q.sqs.DeleteMessageBatch(q.ctx, &sqs.DeleteMessageBatchInput{QueueUrl: &q.queue.URL, Entries: entries})), "AccessDenied")
		q.Inject(awssim.Fault{Action: "GetQueueUrl", Code: "RequestThrottled"})
		q.wantCode(errOf(find("notices")), "RequestThrottled")
		equal(t, q.Count("GetQueueUrl"), awssim.Tally{Calls: 3, Throttled: 1})
	})
}
