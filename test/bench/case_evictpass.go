package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sleep"
)

const passRounds = 5

var (
	passAtOnce    = &row{label: "Evictions at once"}
	passMean      = &row{label: "In the handler, mean", unit: seconds}
	passHandler   = &row{label: "In the handler, p99 is at most", unit: seconds, target: 0.002}
	passPlainRows = [2]*row{{label: "End to end without Berth, p50", unit: seconds}, {label: "End to end without Berth, p99", unit: seconds}}
	passBerthRows = [2]*row{{label: "End to end with Berth, p50", unit: seconds}, {label: "End to end with Berth, p99", unit: seconds}}

	evictPassCase = &benchCase{
		name: "evict-pass", participants: berthAlone, run: evictWhatNeedsNoHold,
		rows: slices.Concat([]*row{passAtOnce, passMean, passHandler}, passPlainRows[:], passBerthRows[:]),
	}
)

// evictWhatNeedsNoHold measures the eviction webhook's slowest path to allowing
// an eviction. Each pod is eligible for a stand-in and has one of many budgets
// in its namespace, so the webhook only allows the eviction at its last check,
// on finding the Deployment's other replica.
func evictWhatNeedsNoHold(ctx context.Context, l *testbed) error {
	nodes, err := l.AddNodes(ctx, sandbox.NodeSpec{Count: 2, InstanceType: instanceType, MaxPods: 250})
	if err != nil {
		return err
	}
	names := series("app", l.options.evictPods)
	if err := inParallel(ctx, len(names), func(ctx context.Context, i int) error {
		return errors.Join(l.Client.Create(ctx, pair(names[i])), l.addBudget(ctx, names[i]))
	}); err != nil {
		return err
	}
	l.record(passAtOnce, float64(len(names)))
	if err := l.timeEvictions(ctx, nodes[0].Name, passPlainRows); err != nil {
		return err
	}
	c, err := l.startEvictions(ctx)
	if err != nil {
		return err
	}
	if err := l.timeEvictions(ctx, nodes[0].Name, passBerthRows); err != nil {
		return err
	}
	return l.recordHandlerTimes(ctx, c.Addresses().Metrics)
}

// pair is a Deployment with two replicas that never share a node.
func pair(name string) *appsv1.Deployment {
	own := &metav1.LabelSelector{MatchLabels: map[string]string{serviceLabel: name}}
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(2)), Selector: own,
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: own.MatchLabels}, Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: plainApp, Image: plainApp}},
			Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: own, TopologyKey: corev1.LabelHostname}},
			}},
		}},
	}}
}

// timeEvictions evicts all of a node's pods at once, several times, and records the caller's p50 and p99.
func (l *testbed) timeEvictions(ctx context.Context, node string, rows [2]*row) error {
	var all []time.Duration
	for range passRounds {
		pods, err := l.awaitPairs(ctx, node)
		if err != nil {
			return err
		}
		var evictions errgroup.Group
		took := make([]time.Duration, len(pods))
		for i, pod := range pods {
			evictions.Go(func() error {
				began := time.Now()
				defer func() { took[i] = time.Since(began) }()
				return l.Clientset.CoreV1().Pods(namespace).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: pod.Name}})
			})
		}
		if err := evictions.Wait(); err != nil {
			return fmt.Errorf("an eviction was not let through: %w", err)
		}
		all = append(all, took...)
	}
	l.record(rows[0], percentile(all, 50))
	l.record(rows[1], percentile(all, 99))
	return nil
}

// awaitPairs waits until every budget allows an eviction and the cluster is quiet, and returns the pods on a node.
func (l *testbed) awaitPairs(ctx context.Context, node string) ([]corev1.Pod, error) {
	for {
		var budgets policyv1.PodDisruptionBudgetList
		if err := errors.Join(sleep.For(ctx, time.Second), l.crash(), l.Client.List(ctx, &budgets)); err != nil {
			return nil, fmt.Errorf("wait for the budgets: %w", err)
		}
		if !slices.ContainsFunc(budgets.Items, func(b policyv1.PodDisruptionBudget) bool {
			return b.Status.DisruptionsAllowed < 1 || b.Status.ExpectedPods != 2
		}) {
			break
		}
	}
	var pods corev1.PodList
	err := errors.Join(sleep.For(ctx, 2*time.Second), l.Client.List(ctx, &pods, client.InNamespace(namespace), client.MatchingFields{"spec.nodeName": node}))
	return pods.Items, err
}

// recordHandlerTimes records the eviction webhook's mean and p99 from Berth's
// own histogram. The p99 is therefore the upper bound of a bucket.
func (l *testbed) recordHandlerTimes(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/metrics", nil)
	if err != nil {
		return err
	}
	reply, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(reply.Body)
	if err != nil {
		return fmt.Errorf("read Berth's metrics: %w", err)
	}
	for _, m := range families["berth_eviction_handler_duration_seconds"].GetMetric() {
		h, want := m.GetHistogram(), uint64(passRounds*l.options.evictPods)
		if m.GetLabel()[0].GetValue() != "allowed" {
			continue
		}
		// The webhook fails open, so a fast eviction may be one that never reached it.
		if h.GetSampleCount() != want {
			return fmt.Errorf("the webhook let %d evictions through, and %d were made", h.GetSampleCount(), want)
		}
		l.record(passMean, h.GetSampleSum()/float64(want))
		for _, bucket := range h.GetBucket() {
			if float64(bucket.GetCumulativeCount()) >= math.Ceil(0.99*float64(want)) {
				l.record(passHandler, bucket.GetUpperBound())
				break
			}
		}
	}
	return nil
}
