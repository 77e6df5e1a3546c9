package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sleep"
)

// idleCollection is how often Go collects garbage in a process that is doing nothing.
const idleCollection = 2 * time.Minute

var (
	smallMemoryCase = newMemoryCase("memory-2000", 2000, 0, nil)
	memoryCase      = newMemoryCase("memory", 20000, 20, smallMemoryCase)
)

// memory measures what pods that need nothing add to a controller's resident
// memory: when they arrive while it runs, and when they are there as it starts.
type memory struct {
	pods                                     int
	base                                     *row
	livePeak, liveRest, startPeak, startRest *row
}

func newMemoryCase(name string, pods int, target float64, tenth *benchCase) *benchCase {
	added := func(label string) *row { return &row{label: label, unit: mebibytes, target: target} }
	m := memory{
		pods:      pods,
		base:      &row{label: "Settled, without the pods", unit: mebibytes},
		livePeak:  added("Added as they arrive, peak"),
		liveRest:  added("Added as they arrive, settled"),
		startPeak: added("Added at start-up, peak"),
		startRest: added("Added at start-up, settled"),
	}
	return &benchCase{name: name, rows: []*row{m.base, m.livePeak, m.liveRest, m.startPeak, m.startRest}, tenth: tenth, run: m.run}
}

func (m memory) run(ctx context.Context, l *testbed) error {
	nodes, err := l.addSetUpNodes(ctx, 200)
	if err != nil {
		return err
	}
	c, err := l.start(ctx, l.subject)
	if err != nil {
		return err
	}
	// Once a new pod has been served, the controller has processed all earlier
	// events.
	settled := func(probe string, node sandbox.Node) (usage, error) {
		if _, err := l.serve(ctx, spreadOver([]sandbox.Node{node}, []string{probe}, securedPod), probe); err != nil {
			return usage{}, err
		}
		if err := l.awaitDeferred(ctx); err != nil {
			return usage{}, err
		}
		return usageOf(c)
	}
	without, err := settled("without", nodes[0])
	if err != nil {
		return err
	}
	l.record(m.base, without.residentMiB)
	// The process will be minutes older when the pods have arrived, and idle
	// garbage collection shrinks it in that time. So take the baseline again
	// after one such collection.
	if err := sleep.For(ctx, idleCollection); err != nil {
		return err
	}
	aged, err := usageOf(c)
	if err != nil {
		return err
	}

	if err := m.addPods(ctx, l, nodes); err != nil {
		return err
	}
	live, err := settled("live", nodes[1])
	if err != nil {
		return err
	}
	l.record(m.livePeak, live.peakMiB-without.peakMiB)
	l.record(m.liveRest, live.residentMiB-min(without.residentMiB, aged.residentMiB))

	if err := c.Stop(ctx); err != nil {
		return err
	}
	if err := l.launch(ctx, c); err != nil {
		return err
	}
	restarted, err := settled("restarted", nodes[2])
	if err != nil {
		return err
	}
	l.record(m.startPeak, restarted.peakMiB-without.peakMiB)
	l.record(m.startRest, restarted.residentMiB-without.residentMiB)
	return nil
}

// addPods returns once all the pods are running.
func (m memory) addPods(ctx context.Context, l *testbed, nodes []sandbox.Node) error {
	pods := l.Clientset.CoreV1().Pods(namespace)
	err := inParallel(ctx, m.pods, func(ctx context.Context, i int) error {
		_, err := pods.Create(ctx, unrelatedPod(i, nodes[i%len(nodes)].Name), metav1.CreateOptions{})
		return err
	})
	for err == nil {
		var pending *corev1.PodList
		pending, err = pods.List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Pending", ResourceVersion: "0"})
		if err == nil && len(pending.Items) == 0 {
			return nil
		}
		if err == nil {
			err = sleep.For(ctx, quietTime)
		}
	}
	return fmt.Errorf("add unrelated pods: %w", err)
}

// unrelatedPod is a typical service with a sidecar, about 10 KB of JSON once it runs. No policy matches it.
func unrelatedPod(i int, node string) *corev1.Pod {
	app := fmt.Sprintf("service-%d", i/20)
	container := func(name string, port int32, variables int) corev1.Container {
		probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(port)}}}
		c := corev1.Container{
			Name: name, Image: "registry.example/shop/" + name + "@sha256:" + strings.Repeat("0123abcd", 8),
			Args:           []string{"--config=/etc/" + name + "/config.yaml", "--log-format=json"},
			Ports:          []corev1.ContainerPort{{Name: name, ContainerPort: port}},
			ReadinessProbe: probe, LivenessProbe: probe,
			VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: "/etc/" + name}},
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("128Mi")},
				Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")},
			},
		}
		for _, variable := range series("SETTING", variables) {
			c.Env = append(c.Env, corev1.EnvVar{Name: variable, Value: app + ".default.svc.cluster.local"})
		}
		return c
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: fmt.Sprintf("%s-7d9c8b6f54-%05d", app, i),
			Labels: map[string]string{
				appLabel: app, "app.kubernetes.io/part-of": "shop", "app.kubernetes.io/version": "1.42.0", "pod-template-hash": "7d9c8b6f54",
			},
			Annotations: map[string]string{
				"prometheus.io/scrape": "true", "prometheus.io/port": "8080", "checksum/config": strings.Repeat("89abcdef", 8),
			},
		},
		Spec: corev1.PodSpec{
			NodeName:   node,
			Containers: []corev1.Container{container("server", 8080, 10), container("proxy", 15000, 4)},
			Volumes: []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{
				ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: app}},
			}}},
		},
	}
}
