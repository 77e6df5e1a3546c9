package asg

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/cloud"
)

// This file checks warm pools for drift. A group launches from its warm pool
// first, and a pooled instance keeps the launch template and the AMI that it
// was made from. A replacement for drift does not say which of the two has
// drifted. If the old instance has the group's template, it can only be the
// AMI, so AMIs are then compared too. Otherwise they are not, since few
// policies ask for that.

// outdatedPool returns, for each of the instances that are to be replaced for
// drift, a message if the group's warm pool would supply a replacement that has
// drifted too.
func (g *group) outdatedPool(ctx context.Context, read cloud.Group, ids []string) (map[string]string, error) {
	if !read.HasWarmPool || read.ReusesInstances {
		return nil, nil
	}
	aws, err := g.cloud(ctx, g.zone)
	if err != nil {
		return nil, err
	}
	pool := read
	if pool.Members, err = aws.WarmPool(ctx, g.name); errors.Is(err, cloud.ErrDenied) {
		// The new instance is checked for drift in any case.
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	byTemplate, err := aws.Drifted(ctx, pool)
	if err != nil {
		return nil, err
	}
	drifted, err := g.drift(ctx, read, freshRead)
	if err != nil {
		return nil, err
	}
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { _, listed := drifted[id]; return !listed })
	byEither := maps.Clone(byTemplate)
	if slices.ContainsFunc(ids, func(id string) bool { return drifted[id] == "" }) {
		byImage, err := g.driftedImages(ctx, pool)
		if err != nil {
			return nil, err
		}
		maps.Copy(byEither, byImage)
	}
	reasons := map[string]string{}
	for _, id := range ids {
		outdated := byTemplate
		if drifted[id] == "" {
			outdated = byEither
		}
		if len(outdated) > 0 {
			reasons[id] = fmt.Sprintf("group %s would launch from its warm pool, which has drifted too; terminate %s so that the group "+
				"refills the pool, or use an instance refresh", g.name, strings.Join(slices.Sorted(maps.Keys(outdated)), ", "))
		}
	}
	return reasons, nil
}

// pooledImageDrift says how the image of a new instance differs from the group's, if it may have come
// from a warm pool and replaces an instance that has the group's template. Otherwise it returns "".
func (g *group) pooledImageDrift(ctx context.Context, read cloud.Group, drifted driftRead, id string) (string, error) {
	if !read.HasWarmPool {
		return "", nil
	}
	j, err := g.store.load(ctx)
	if err != nil {
		return "", err
	}
	for _, c := range j.Commands {
		if !c.released() && c.launched(id) && slices.ContainsFunc(c.Instances, func(old string) bool {
			reason, listed := drifted[old]
			return listed && reason == "" && !c.launched(old)
		}) {
			member, _ := read.Member(id)
			read.Members = []cloud.Member{member}
			byImage, err := g.driftedImages(ctx, read)
			return byImage[id], err
		}
	}
	return "", nil
}

// driftedImages returns the members whose AMI differs from the one that the
// group would launch. Without permission to resolve images it finds none, since
// no policy can have found them drifted either.
func (g *group) driftedImages(ctx context.Context, of cloud.Group) (map[string]string, error) {
	aws, err := g.cloud(ctx, g.zone)
	if err != nil {
		return nil, err
	}
	drifted, err := aws.DriftedImages(ctx, of)
	if errors.Is(err, cloud.ErrDenied) {
		return nil, nil
	}
	return drifted, err
}
