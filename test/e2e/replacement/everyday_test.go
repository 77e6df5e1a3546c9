package replacement_test

import (
	"regexp"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-k8s/berth/test/internal/harness"
)

func critical(p *corev1.Pod) { p.Spec.PriorityClassName = "system-cluster-critical" }

// TestAnEverydayCluster rolls the shapes of workload that most clusters have, as a user would.
func TestAnEverydayCluster(t *testing.T) {
	t.Parallel()
	c := harness.StartForReplacements(t, harness.Options{Flags: []string{"--parts=replacement"}})
	c.Run("one command rolls six nodes", rollEverydayCluster)
}

func rollEverydayCluster(c *harness.Cluster) {
	g := c.NewGroup(6, c.VPC.Subnets[0].ID, c.VPC.Subnets[1].ID, c.VPC.Subnets[2].ID)
	surging := []*appsv1.Deployment{
		c.Deployment("dns", 2, critical, apartBy(corev1.LabelHostname)),
		c.Deployment("metrics-server", 1, critical, scratch("tmp-dir")),
		c.Deployment("repo-server", 1, scratch("gpg-keyring", "tmp", "plugins")),
		c.Deployment("mesh-control", 1, cpu("500m")),
		c.Deployment("frontend", 3, meshed, spreadBy(corev1.LabelTopologyZone)),
		c.Deployment("cart", 1, meshed, scratch("cache")),
	}
	notifier, agent := c.Deployment("notifier", 1), c.Deployment("agent", 1, func(p *corev1.Pod) {
		p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	})
	notifier.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	prometheus := statefulSet(c, "prometheus", scratch("prometheus-db"))
	prometheus.Spec.Replicas = new(int32(2))
	c.Create(notifier, prometheus, statefulSet(c, "postgres", withClaim(c)),
		&appsv1.DaemonSet{ObjectMeta: agent.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: agent.Spec.Selector, Template: agent.Spec.Template}})
	least := map[string]func() int{}
	for _, d := range surging {
		c.Create(d)
	}
	for _, d := range surging {
		least[d.Name] = c.WatchEndpoints(d.Name, int(*d.Spec.Replicas))
	}
	leastPrometheus := c.WatchEndpoints("prometheus", 2)
	c.AddBudget("prometheus", 1)
	c.AddBudget("mesh-control", 1)
	c.Patch(c.AddBudget("dns", 1), `{"spec":{"minAvailable":null,"maxUnavailable":1}}`)
	c.WaitForPods("postgres", 1)

	ingress := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: "ingress", Annotations: map[string]string{
		"service.beta.kubernetes.io/aws-load-balancer-type": "external", "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type": "instance",
	}}, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(80)}}}}
	c.Create(ingress)
	all := []string{"-l", harness.GroupLabel + "=" + g.Name}
	plan := replace(c, 1, append(slices.Clip(all), "--dry-run")...)
	c.Expect("the plan", contains(plan, "Load balancers get 5m0s", "StatefulSet "+c.Namespace+"/prometheus"))
	flag := regexp.MustCompile(`(?m)^ +(--scratch-volumes) (\S+)$`).FindStringSubmatch(plan)
	c.Must(harness.That(flag != nil, "the plan gives no flag:\n%s", plan))
	c.Expect("the volumes", harness.Equal(flag[2], "cache,gpg-keyring,plugins,prometheus-db,tmp,tmp-dir"))

	annotate(c, ingress, "service.beta.kubernetes.io/aws-load-balancer-target-group-attributes", "deregistration_delay.timeout_seconds=1")
	replace(c, 0, slices.Concat(all, flag[1:])...)
	oneAtATime(c, g, 6)
	for _, d := range surging {
		staysUp(c, d, least[d.Name], int(*d.Spec.Replicas))
	}
	c.Must(harness.That(leastPrometheus() >= 1, "both pods of the StatefulSet were down at once"))
	c.Expect("the zones of the spread", harness.Equal(len(slices.Compact(domains(c, "frontend", corev1.LabelTopologyZone))), 3))
}
