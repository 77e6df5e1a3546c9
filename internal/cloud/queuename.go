package cloud

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

var (
	queueName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,80}(\.fifo)?$`)
	queuePath = regexp.MustCompile(`/[0-9]{12}/([^/]+)$`)
	// regionOfQueue matches the hosts of SQS's public, FIPS and VPC endpoints.
	regionOfQueue = regexp.MustCompile(`(?:^|\.)sqs(?:-fips)?\.([a-z]+(?:-[a-z]+)+-[0-9]+)\.`)
)

// QueueName returns the name in a queue's URL or name, or "" if the text is neither.
func QueueName(queue string) string {
	if address, err := url.Parse(queue); err == nil && address.Host != "" && (address.Scheme == "https" || address.Scheme == "http") {
		match := queuePath.FindStringSubmatch(address.Path)
		if match == nil {
			return ""
		}
		queue = match[1]
	}
	if !queueName.MatchString(queue) {
		return ""
	}
	return queue
}

// CheckQueue returns an error unless queue is the name or URL of a standard SQS
// queue. If region is not "", a URL must not name another region.
func CheckQueue(queue, region string) error {
	name := QueueName(queue)
	switch {
	case name == "":
		return fmt.Errorf("%q is neither a queue's name nor a URL such as https://sqs.us-east-1.amazonaws.com/111122223333/berth", queue)
	case strings.HasSuffix(name, ".fifo"):
		return fmt.Errorf("%s is a FIFO queue, in which one message would hold up the others; use a standard queue", name)
	}
	address, _ := url.Parse(queue) // QueueName has accepted it.
	if match := regionOfQueue.FindStringSubmatch(address.Host); match != nil && region != "" && match[1] != region {
		return fmt.Errorf("the queue is in %s, and the cluster in %s", match[1], region)
	}
	return nil
}
