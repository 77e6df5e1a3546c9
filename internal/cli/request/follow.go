package request

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/cli/terminal"
)

const (
	// unclaimedAfter is how long a replacement may have no status before the user
	// is told that no controller has picked it up.
	unclaimedAfter = 15 * time.Second
	reconnectDelay = time.Second
)

var errVanished = errors.New("the NodeReplacement was deleted before it finished")

// Follow prints a roll's progress until it ends, updating the objects in roll
// as they change. It returns nil if the roll succeeded, a SkippedError if it
// only skipped blocked nodes, and otherwise another error.
func Follow(ctx context.Context, screen *terminal.Screen, c client.WithWatch, roll Roll) error {
	p := newProgress(screen, roll)
	defer screen.Draw()
	for roll.current() != nil {
		p.redraw()
		err := p.watch(ctx, c)
		switch name := roll[0].Name; {
		case roll.current() == nil:
			continue
		case ctx.Err() != nil && deadlineOf(roll[0]) != nil:
			return fmt.Errorf("stopped watching; the drain goes on until AWS's deadline.\n  To follow it: berth follow %s", name)
		case ctx.Err() != nil:
			return fmt.Errorf("stopped watching; the replacement goes on.\n  To follow it: berth follow %[1]s\n  To pause it: berth pause %[1]s\n"+
				"  To cancel it and roll back: kubectl delete nodereplacement %[2]s", name, strings.Join(roll.names(), " "))
		case errors.Is(err, errVanished):
			return err
		case apierrors.IsForbidden(err):
			return fmt.Errorf("cannot follow nodereplacement/%s, which goes on: %s", name, terminal.Line(err.Error()))
		case apierrors.IsResourceExpired(err):
			// The watch fell behind, and the next read catches up.
		case err != nil:
			p.notice("lost the API server, and will try again: " + err.Error())
		}
		p.redraw()
		select {
		case <-ctx.Done():
		case <-time.After(reconnectDelay):
		}
	}
	return p.conclude()
}

// watch reads the roll, and then keeps it up to date until it finishes or the
// stream ends.
//
// The watch starts from the version that was read. One with no version waits
// for the API server's cache to catch up with etcd, which on an older etcd
// takes seconds and then fails.
func (p *progress) watch(ctx context.Context, c client.WithWatch) error {
	var only []client.ListOption
	if len(p.roll) == 1 {
		only = append(only, client.MatchingFields{"metadata.name": p.roll[0].Name})
	}
	var list v1alpha1.NodeReplacementList
	if err := c.List(ctx, &list, only...); err != nil {
		return err
	}
	if err := p.takeList(list.Items); err != nil || p.roll.current() == nil {
		return err
	}
	p.redraw()
	from := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}}
	stream, err := c.Watch(ctx, &v1alpha1.NodeReplacementList{}, append(only, from)...)
	if err != nil {
		return err
	}
	defer stream.Stop()
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for p.roll.current() != nil {
		p.redraw()
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
			if s := p.roll.current().Status; s.Phase == "" && s.Message == "" && time.Since(p.start) > unclaimedAfter {
				p.notice("no controller has taken it up yet; is berth controller running with the replacement part?")
			}
		case event := <-stream.ResultChan():
			if event.Type == watch.Error {
				return apierrors.FromObject(event.Object)
			}
			current, ok := event.Object.(*v1alpha1.NodeReplacement)
			if !ok {
				return nil
			}
			at := slices.Index(p.roll.names(), current.Name)
			if at < 0 || p.roll[at].Status.Phase.Finished() {
				continue
			}
			if current.UID != p.roll[at].UID {
				return errVanished
			}
			p.roll[at] = current
			if p.update(); event.Type == watch.Deleted && !current.Status.Phase.Finished() {
				return errVanished
			}
		}
	}
	return nil
}

// takeList updates the roll's unfinished replacements from a list, and prints
// what has changed.
func (p *progress) takeList(listed []v1alpha1.NodeReplacement) error {
	defer p.update()
	for i, nr := range p.roll {
		if nr.Status.Phase.Finished() {
			continue
		}
		at := slices.IndexFunc(listed, func(other v1alpha1.NodeReplacement) bool { return other.UID == nr.UID })
		if at < 0 {
			return errVanished
		}
		p.roll[i] = &listed[at]
	}
	return nil
}
