package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berth "github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox/invariants/replacements"
	"github.com/berth-k8s/berth/internal/sandbox/karpenter"
)

func both[T any](first, second func(T, bool)) func(T, bool) {
	return func(object T, deleted bool) {
		first(object, deleted)
		second(object, deleted)
	}
}

// watchReplacements creates the checker for node replacement, and the informers
// that feed it NodeReplacements and, with Karpenter, NodeClaims.
func (s *Sandbox) watchReplacements(c client.WithWatch, options Options) error {
	m := &s.machines
	m.checker = replacements.New(replacements.Options{Controller: ControllerUser})
	requests := newFeed(c, &berth.NodeReplacement{}, &berth.NodeReplacementList{})
	s.watches.more = []*feed{requests}
	err := follow(requests, m.checker.ObserveReplacement)
	if !options.playsKarpenter() {
		return err
	}
	feedOf := func(kind string) *feed {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(karpenter.GroupVersion.WithKind(kind + "List"))
		return newFeed(c, karpenter.Object(kind, ""), list)
	}
	m.claims, m.pools = feedOf(karpenter.ClaimKind), feedOf(karpenter.PoolKind)
	s.watches.more = append(s.watches.more, m.claims, m.pools)
	return errors.Join(err, follow(m.claims, m.checker.ObserveClaim), follow(m.pools, func(client.Object, bool) {}))
}

// ReplacementViolations waits for the watches to catch up with the cluster, and
// returns the current violations of node replacement's invariants. While a
// replacement is running, a violation for which Final is false may only be work
// in progress.
func (s *Sandbox) ReplacementViolations(ctx context.Context, except ...replacements.Exception) ([]replacements.Violation, error) {
	// The watches must be no older than the rest of the evidence.
	evidence := replacements.Evidence{Watched: time.Now(), History: s.AWS.History(), Groups: s.AWS.ScalingGroups(), Notices: s.AWS.Notices()}
	for _, c := range s.replicas() {
		all, own := &evidence.Interruptions, c.scope.interruptions
		all.Hook, all.Queue, all.Lead = cmp.Or(own.Hook, all.Hook), all.Queue || own.Queue, max(all.Lead, own.Lead)
	}
	if evidence.Interruptions.Hook != "" {
		evidence.Calls = s.AWS.Calls(0)
	}
	for _, f := range s.watches.all() {
		if err := s.catchUp(ctx, f); err != nil {
			return nil, fmt.Errorf("catch up with the cluster: %w", err)
		}
	}
	log, err := os.ReadFile(s.controlPlane.AuditLog())
	if err == nil {
		evidence.Requests, err = replacements.ParseAudit(log)
	}
	if err != nil {
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	return s.machines.checker.Violations(evidence, except...), nil
}

// CheckReplacements returns an error that lists every breach of the invariants of node replacement,
// but for the exceptions. It gives a controller until ctx ends, and a minute at most, to clean up.
func (s *Sandbox) CheckReplacements(ctx context.Context, except ...replacements.Exception) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var last error
	for {
		found, err := s.ReplacementViolations(ctx, except...)
		if err != nil {
			return errors.Join(last, err)
		}
		if len(found) == 0 {
			return nil
		}
		var lines strings.Builder
		final := false
		for _, v := range found {
			lines.WriteString("\n  " + v.String())
			final = final || v.Final()
		}
		if last = fmt.Errorf("the invariants of node replacement do not hold:%s", lines.String()); final {
			return last
		}
		select {
		case <-ctx.Done():
			return last
		case <-time.After(250 * time.Millisecond):
		}
	}
}
