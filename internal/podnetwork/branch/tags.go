package branch

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// writePodTags tags a branch with its pod's name, or removes those tags if it has no pod.
func (p *provider) writePodTags(ctx context.Context, id string) error {
	err := p.config.EC2.WaitToTag(ctx)
	if err != nil {
		return err
	}
	var (
		pod    types.NamespacedName
		change bool
	)
	p.node.Read(func() { pod, change = p.ledger.Tagging(id, p.config.Settings.Current().PodTags, time.Now()) })
	switch {
	case !change:
		return nil
	case pod.Name == "":
		err = p.config.EC2.Untag(ctx, id, vpc.PodNamespaceTag, vpc.PodNameTag)
	default:
		err = p.config.EC2.Tag(ctx, id, map[string]string{vpc.PodNamespaceTag: pod.Namespace, vpc.PodNameTag: pod.Name})
	}
	refused := errors.Is(err, cloud.ErrRefused)
	if err != nil && !refused {
		return err
	}
	p.node.Update(func() {
		// Record a refusal as a success, so that it is not retried at once. The next listing shows the real tags, which
		// causes another try.
		p.ledger.Tagged(id, pod, time.Now())
		if refused {
			p.config.Events.WarnOnce(p.node.Spec.Ref, events.TaggingFailed, events.ProblemOf(err).Prefixed("A branch ENI's pod tags cannot be written: "))
		}
	})
	return nil
}
