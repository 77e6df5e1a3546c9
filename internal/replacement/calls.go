package replacement

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/replacement/machine"
	"github.com/berth-k8s/berth/internal/replacement/nodecall"
)

// callPause is the least time between two attempts at an HTTP call to a node,
// however often the watches trigger a pass.
const callPause = 2 * time.Second

// attempt is the result of the last round of HTTP calls for one action.
type attempt struct {
	answers []v1alpha1.NodeAnswer
	ended   time.Time
}

// callNode makes HTTP calls to a node in parallel, and returns their answers in
// order. Within callPause of the last round, it returns that round's answers.
func (c *command) callNode(ctx context.Context, s *machine.State, action machine.Action, method string, calls ...v1alpha1.NodeCall) ([]v1alpha1.NodeAnswer, error) {
	if last := c.attempts[action]; time.Since(last.ended) < callPause {
		return last.answers, nil
	}
	// Read the Node from the API server each time, since its address can pass to
	// another instance.
	node, err := c.node(ctx, s, action.Node, 0)
	if err != nil {
		return nil, err
	}
	if node == nil {
		return nil, fmt.Errorf("node %s has been deleted", s.Node(action.Node).Name)
	}
	answers := make([]v1alpha1.NodeAnswer, len(calls))
	var requests sync.WaitGroup
	for i, call := range calls {
		requests.Go(func() { answers[i] = nodecall.Do(ctx, node, method, call) })
	}
	requests.Wait()
	c.attempts[action] = attempt{answers: answers, ended: time.Now()}
	return answers, ctx.Err()
}

// only returns the single answer of a callNode that made one call.
func only(answers []v1alpha1.NodeAnswer, err error) (*v1alpha1.NodeAnswer, error) {
	if err != nil {
		return nil, err
	}
	return &answers[0], nil
}
