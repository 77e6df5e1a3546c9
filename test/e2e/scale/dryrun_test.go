// Package scale_test measures replacement on large clusters, with the real binary and the real API server.
package scale_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/test/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

const (
	podsPerNode = 30
	// Of a node's pods, these many belong to Deployments that have a replica on every node.
	largeDeployments = 6
	smallReplicas    = 10
	zones            = 3
	blockedOneIn     = 10
	// mostLines is what still counts as readable.
	mostLines = 100
)

// BenchmarkDryRun times berth replace --dry-run for every node of a cluster, from the start of the process to its end.
// AWS answers with the simulator's default latency.
func BenchmarkDryRun(b *testing.B) {
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint(size, " nodes"), func(b *testing.B) {
			binary, f := harness.Binary(b), startFleet(b, size)
			must(b, f.addBlockersAndServices(b.Context()))
			for format, want := range map[string]string{
				"table": fmt.Sprintf("%d of %d nodes can be replaced.", size-size/blockedOneIn, size),
				"json":  fmt.Sprintf(`"surge": %d`, size*podsPerNode),
				"yaml":  fmt.Sprintf("surge: %d", size*podsPerNode),
			} {
				b.Run(format, func(b *testing.B) {
					var (
						cpu   time.Duration
						lines int
					)
					for b.Loop() {
						cmd := exec.CommandContext(b.Context(), binary, "replace", "--kubeconfig", f.kubeconfig, "-l", corev1.LabelHostname, "--dry-run", "--skip-blocked", "-o", format)
						cmd.Env = f.env
						out, err := cmd.CombinedOutput()
						lines = bytes.Count(out, []byte("\n"))
						if cmd.ProcessState.ExitCode() != 3 || !bytes.Contains(out, []byte(want)) || format == "table" && lines > mostLines {
							b.Fatalf("want exit code 3, %q, and a table of at most %d lines; error: %v\n%s", want, mostLines, err, harness.Tail(string(out)))
						}
						cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
					}
					b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
					b.ReportMetric(float64(lines), "lines")
				})
			}
		})
	}
}

// addBlockersAndServices gives some nodes a pod that has no controller, a scratch volume and a Service, and each Deployment a Service.
func (f *fleet) addBlockersAndServices(ctx context.Context) error {
	var deployments appsv1.DeploymentList
	if err := f.client.List(ctx, &deployments); err != nil {
		return err
	}
	var apps []string
	for _, deployment := range deployments.Items {
		apps = append(apps, deployment.Name)
	}
	for i := 0; i < len(f.nodes); i += blockedOneIn {
		template := templateOf(fmt.Sprint("bare-", i), 0)
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Namespace, pod.Name, pod.Spec.NodeName = metav1.NamespaceDefault, pod.Labels[harness.AppLabel], f.nodes[i]
		pod.Spec.Volumes = []corev1.Volume{{Name: "cache", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		if err := f.addReadyPod(ctx, pod); err != nil {
			return err
		}
		apps = append(apps, pod.Name)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, app := range apps {
		group.Go(func() error {
			return f.client.Create(ctx, &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: app},
				Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: harness.Selector(app).MatchLabels, Ports: []corev1.ServicePort{{Port: 80}}},
			})
		})
	}
	return group.Wait()
}

func (f *fleet) addReadyPod(ctx context.Context, pod *corev1.Pod) error {
	if err := f.client.Create(ctx, pod); err != nil {
		return err
	}
	pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return f.client.Status().Update(ctx, pod)
}

// addPods gives each node 30 Ready pods. Each Deployment has a budget, and two thirds have a hard spread or an anti-affinity.
func (f *fleet) addPods(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for slot := range podsPerNode {
		replicas := smallReplicas
		if slot < largeDeployments {
			replicas = len(f.nodes)
		}
		for first := 0; first < len(f.nodes); first += replicas {
			template := templateOf(fmt.Sprintf("app-%d-%d", slot, first), slot)
			group.Go(func() error { return f.addDeployment(ctx, template, f.nodes[first:first+replicas]) })
		}
	}
	return group.Wait()
}

func templateOf(app string, slot int) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{harness.AppLabel: app}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: app, Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m"), corev1.ResourceMemory: resource.MustParse("1Gi")},
		}}}},
	}
	kind := slot % 6
	if key := map[int]string{2: corev1.LabelTopologyZone, 3: corev1.LabelHostname, 5: corev1.LabelTopologyZone}[kind]; key != "" {
		template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{TopologyKey: key, MaxSkew: 2, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: harness.Selector(app)},
		}
	}
	if kind >= 4 {
		template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: harness.Selector(app)}},
		}}
	}
	return template
}

func (f *fleet) addDeployment(ctx context.Context, template corev1.PodTemplateSpec, nodes []string) error {
	app, replicas := template.Labels[harness.AppLabel], new(int32(len(nodes)))
	named := func(name string, owner client.Object, kind string) metav1.ObjectMeta {
		meta := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{harness.AppLabel: app}}
		if owner != nil {
			meta.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
		}
		return meta
	}
	deployment := &appsv1.Deployment{
		ObjectMeta: named(app, nil, ""), Spec: appsv1.DeploymentSpec{Replicas: replicas, Selector: harness.Selector(app), Template: *template.DeepCopy()},
	}
	if err := f.client.Create(ctx, deployment); err != nil {
		return err
	}
	set := &appsv1.ReplicaSet{
		ObjectMeta: named(app, deployment, "Deployment"), Spec: appsv1.ReplicaSetSpec{Replicas: replicas, Selector: harness.Selector(app), Template: *template.DeepCopy()},
	}
	if err := f.client.Create(ctx, set); err != nil {
		return err
	}
	for _, node := range nodes {
		pod := &corev1.Pod{ObjectMeta: named(app+"-"+node, set, "ReplicaSet"), Spec: *template.Spec.DeepCopy()}
		pod.Spec.NodeName = node
		if err := f.addReadyPod(ctx, pod); err != nil {
			return err
		}
	}
	return f.client.Create(ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: named(app, nil, ""), Spec: policyv1.PodDisruptionBudgetSpec{Selector: harness.Selector(app), MaxUnavailable: new(intstr.FromInt32(1))},
	})
}
