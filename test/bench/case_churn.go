package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sleep"
)

var (
	churnMedian     = &row{label: "Wait, p50", unit: seconds, target: 0.0204}
	churnTail       = &row{label: "Wait, p99", unit: seconds, target: 0.105}
	churnChanges    = &row{label: "EC2 changes a pod", target: 0.5}
	churnAllChanges = &row{label: "EC2 changes a pod, from the start"}
	churnPatch      = &row{label: "One pod patch by itself, p50", unit: seconds}

	churnCase = &benchCase{name: "churn", rows: []*row{churnMedian, churnTail, churnChanges, churnAllChanges, churnPatch}, run: churn}
)

// churn keeps 40 pods on 10 nodes, creates one and deletes one every 250 ms,
// and measures 30 s of that. It first lets two cool-downs pass: during the
// first no released ENI can be reused yet, and during the second each node's
// number of spare ENIs settles.
func churn(ctx context.Context, l *testbed) error {
	const (
		beat         = 250 * time.Millisecond
		measuredFrom = int(2 * coolDown / beat)
		beats        = measuredFrom + int(30*time.Second/beat)
	)
	if _, err := l.startWithNodes(ctx, sandbox.NodeSpec{Count: 10, InstanceType: instanceType}); err != nil {
		return err
	}
	live := series("first", 40)
	if _, err := l.serve(ctx, securedPod, live...); err != nil {
		return err
	}
	if err := l.refill(ctx); err != nil {
		return err
	}

	names := series("churn", beats)
	began, atStart, atWindow := time.Now(), l.AWS.Count().Changes, 0
	for i, name := range names {
		if i == measuredFrom {
			atWindow = l.AWS.Count().Changes
		}
		if err := l.create(ctx, securedPod, name); err != nil {
			return err
		}
		// Only a running pod is deleted. Otherwise a slow controller's longest waits would never be seen.
		if at := slices.IndexFunc(live, func(name string) bool { return !l.pods.timing(name).running.IsZero() }); at >= 0 {
			if err := l.delete(ctx, live[at]); err != nil {
				return err
			}
			live = slices.Delete(live, at, at+1)
		}
		live = append(live, name)
		if err := sleep.For(ctx, time.Until(began.Add(time.Duration(i+1)*beat))); err != nil {
			return err
		}
	}
	ended, atEnd := time.Now(), l.AWS.Count().Changes
	if late := ended.Sub(began) - time.Duration(beats)*beat; late > time.Second {
		return fmt.Errorf("the machine is too busy to keep the pace: the last pod was %s late", late.Round(time.Second))
	}

	measured, err := l.awaitRunning(ctx, names[measuredFrom:]...)
	if err != nil {
		return err
	}
	l.record(churnMedian, measured.percentile(50))
	l.record(churnTail, measured.percentile(99))
	// EC2 changes are divided by the pods that were served in the same period.
	// With a slow controller, those are fewer than the pods created.
	servedSince := func(from time.Time) (n float64) {
		for _, name := range names {
			if at := l.pods.timing(name).served; at.After(from) && at.Before(ended) {
				n++
			}
		}
		return n
	}
	l.record(churnChanges, float64(atEnd-atWindow)/servedSince(began.Add(time.Duration(measuredFrom)*beat)))
	l.record(churnAllChanges, float64(atEnd-atStart)/servedSince(began))
	return timePatches(ctx, l, names[beats-1])
}

// timePatches measures one pod patch through the controller's webhook. No pod's
// wait can be shorter than that.
func timePatches(ctx context.Context, l *testbed, name string) error {
	took := make([]time.Duration, 21)
	for i := range took {
		if err := sleep.For(ctx, 100*time.Millisecond); err != nil {
			return err
		}
		began, patch := time.Now(), fmt.Appendf(nil, `{"metadata":{"annotations":{"round":"%d"}}}`, i)
		if _, err := l.Clientset.CoreV1().Pods(namespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return fmt.Errorf("patch pod %s: %w", name, err)
		}
		took[i] = time.Since(began)
	}
	l.record(churnPatch, percentile(took, 50))
	return nil
}
