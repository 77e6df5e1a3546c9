// Package monitoring_test holds the alerts, the dashboard and the manual to what the real binary exports.
package monitoring_test

import (
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/test/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func TestMetrics(t *testing.T) {
	c := harness.StartForReplacements(t, harness.Options{Flags: []string{"--leader-lease-retry-period=1"}})
	leader := c.Controller()
	c.AddServedNode(sandbox.NodeSpec{})
	waitAtWork(c, leader)
	standby := c.StartController()

	// Nothing has failed yet, and the standby has done nothing at all.
	first, idle := scrape(c, leader), scrape(c, standby)
	for _, a := range alerts(t) {
		c.Expect(a.Alert, a.query().check(first))
		for _, s := range selectorsIn(a.Expr) {
			if first[s.name].kind == "counter" {
				c.Expect(a.Alert+", in a new process", harness.Equal(len(idle[s.name].series), len(first[s.name].series)))
			}
		}
	}

	c.Run("pods", func(c *harness.Cluster) { podsAreCounted(c, leader) })
	c.Together(harness.Tests{
		"replacements": func(c *harness.Cluster) { replacementsAreCounted(c, leader) },
		"policies":     func(c *harness.Cluster) { policiesAreCounted(c, leader) },
		"workloads":    func(c *harness.Cluster) { workloadsAreCounted(c, leader) },
	})
	callsMatchTheSimulators(c, leader)

	last := scrape(c, leader)
	for _, q := range dashboardQueries(t) {
		c.Expect(q.owner, q.check(last))
	}
	for _, name := range []string{"pod", "node", "configmap", "nodereplacement", "replacementpolicy", "orchestration", "workloads"} {
		adds, err := last.sum(`workqueue_adds_total{name="` + name + `"}`)
		c.Expect("queue "+name, errors.Join(err, harness.That(adds > 0 || name == "configmap", "nothing was added")))
	}
	c.Expect("the manual's metrics", harness.Equal(documented(t), describe(last, scrape(c, standby))))
	labelsAreBounded(c, first, last)

	expect(c, leader, values{"berth_leader": 1, "berth_pod_network_active": 1})
	expect(c, standby, values{"berth_leader": 0, "berth_pod_network_active": 0})
	standby.TakeWebhooks()
	leader.Stop()
	waitAtWork(c, standby)
	expect(c, standby, values{"berth_leader": 1, `berth_replacement_policies{state="not_ready"}`: 1, `berth_workloads{state="degraded"}`: 1})
}

// waitAtWork waits for the gauges that only a leader has.
func waitAtWork(c *harness.Cluster, r harness.Controller) {
	c.T.Helper()
	c.Eventually("the replica has all its gauges", func() (err error) {
		p := scrape(c, r)
		for name, row := range documented(c.T) {
			err = errors.Join(err, harness.That(row.Type != leaderGauge || len(p[name].series) > 0, "%s is missing", name))
		}
		return err
	})
}

// values are by selector.
type values map[string]float64

func expect(c *harness.Cluster, r harness.Controller, want values) {
	c.T.Helper()
	c.Eventually("the metrics have their values", func() (errs error) {
		p, got := scrape(c, r), values{}
		for selector := range want {
			var err error
			got[selector], err = p.sum(selector)
			errs = errors.Join(errs, err)
		}
		return errors.Join(errs, harness.Equal(got, want))
	})
}

func podsAreCounted(c *harness.Cluster, r harness.Controller) {
	node := c.AddServedNode(sandbox.NodeSpec{})
	fault := c.AWS.Inject(awssim.Fault{Action: "CreateNetworkInterface", Code: "UnauthorizedOperation"})
	policy := c.AddPolicy("web", c.VPC.Groups[0])
	pod := c.AddPod("web", harness.On(node))
	c.WaitForEvent(pod, "BranchAllocationFailed", "UnauthorizedOperation")
	expect(c, r, values{
		"berth_pod_network_waiting_pods": 1, `berth_pod_network_spare_lookups_total{result="miss"}`: 1,
		`berth_pod_network_nodes{state="ready"}`: 2, "berth_pod_network_capacity_slots": 18,
	})
	for _, selector := range []string{
		`berth_aws_calls_total{action="ec2:CreateNetworkInterface",result="denied"}`, "berth_pod_network_longest_wait_seconds",
		"ec2_api_err_count", `branch_eni_opeartions_failure_count{operation="creating_branch_eni_failed"}`,
	} {
		value, err := scrape(c, r).sum(selector)
		c.Expect(selector, errors.Join(err, harness.That(value > 0, "it is %v", value)))
	}

	fault.Remove()
	c.WaitRunning(pod)
	expect(c, r, values{
		"berth_pod_network_waiting_pods": 0, "berth_pod_network_longest_wait_seconds": 0,
		"berth_pod_network_wait_seconds": 1, `berth_pod_network_slots{state="assigned"}`: 1,
		`branch_provider_operation_latency{branch_provider_operation="init_trunk"}`:          2,
		`branch_provider_operation_latency{branch_provider_operation="annotate_branch_eni"}`: 1,
	})

	c.Patch(policy, `{"spec":{"securityGroups":{"groupIds":["sg-99999999"]}}}`)
	expect(c, r, values{`berth_pod_network_drifted_pods{state="stuck"}`: 1, "berth_pod_network_drifted_pods": 1, "berth_pod_network_group_changes_total": 0})
	c.Patch(policy, `{"spec":{"securityGroups":{"groupIds":["`+c.VPC.Groups[1]+`"]}}}`)
	expect(c, r, values{"berth_pod_network_drifted_pods": 0, "berth_pod_network_group_changes_total": 1})
}

func replacementsAreCounted(c *harness.Cluster, r harness.Controller) {
	g := c.NewGroup(3)
	c.WaitForPhase(c.Replace(g.Nodes[0]), v1alpha1.PhaseSucceeded)
	expect(c, r, values{
		`berth_replacement_phase_duration_seconds{phase="Pending"}`:     1,
		`berth_replacement_phase_duration_seconds{phase="Launching"}`:   1,
		`berth_replacement_phase_duration_seconds{phase="Draining"}`:    1,
		`berth_replacement_phase_duration_seconds{phase="Terminating"}`: 1,
		`berth_replacement_phase_duration_seconds{phase="RollingBack"}`: 0,
	})
	c.WaitForPhase(c.Replace(sandbox.Node{Name: c.Namespace + "-absent"}), v1alpha1.PhaseFailed)

	g.SetBoot(sandbox.Boot{Time: sandbox.Never})
	cancelled := c.Replace(g.Nodes[1], g.Nodes[2])
	c.WaitForStatus(cancelled, "has a new node", func(s v1alpha1.NodeReplacementStatus) bool { return len(s.NewNodes) > 0 })
	expect(c, r, values{
		`berth_replacement_nodes{phase="Launching"}`: 1, `berth_replacement_nodes{phase="Pending"}`: 1, "berth_replacement_nodes": 2,
		"berth_orchestration_queue_depth": 1,
	})
	age, err := scrape(c, r).sum(`berth_replacement_longest_phase_seconds{phase="Launching"}`)
	c.Expect("the time in the phase", errors.Join(err, harness.That(age > 0 && age <= time.Since(cancelled.CreationTimestamp.Time).Seconds(), "it is %v", age)))
	c.Eventually("its time-out is being used", func() error {
		used, err := scrape(c, r).sum(`berth_replacement_timeout_used_ratio{phase="Launching"}`)
		return errors.Join(err, harness.That(used > 0 && used < 1, "the share is %v", used))
	})
	c.Patch(cancelled, `{"metadata":{"annotations":{"berth.dev/paused":"true"}}}`)
	expect(c, r, values{"berth_replacement_paused": 1})
	c.Delete(cancelled)
	c.WaitGone(cancelled)

	impatient := v1alpha1.ReplacementOptions{InitializationTimeout: &v1alpha1.Duration{Duration: 2 * time.Second}}
	failed := c.ReplaceWith(v1alpha1.NodeReplacementSpec{Reason: v1alpha1.ReasonMaxAge, ReplacementOptions: impatient}, g.Nodes[1])
	c.WaitForPhase(failed, v1alpha1.PhaseFailed)
	const finished = "berth_replacement_finished_nodes_total"
	expect(c, r, values{
		finished + `{result="succeeded"}`: 1, finished + `{result="blocked"}`: 1, finished + `{result="cancelled"}`: 1,
		finished + `{result="skipped"}`: 1, finished + `{reason="MaxAge",result="failed"}`: 1, finished: 5,

		`berth_replacement_phase_duration_seconds{phase="RollingBack"}`: 2,

		"berth_replacement_nodes": 0, "berth_replacement_longest_phase_seconds": 0, "berth_orchestration_queue_depth": 0,
	})
}

func policiesAreCounted(c *harness.Cluster, r harness.Controller) {
	g := c.NewGroup(2)
	spec := v1alpha1.ReplacementPolicySpec{
		NodeSelector: metav1.LabelSelector{MatchLabels: g.Labels()}, MaxAge: &v1alpha1.Duration{Duration: time.Second}, Budget: new(intstr.FromInt32(0)),
	}
	c.Create(&v1alpha1.ReplacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace + "-a"}, Spec: spec})
	expect(c, r, values{`berth_replacement_policies{state="ready"}`: 1, `berth_replacement_due_nodes{waiting_for="Budget"}`: 2})

	spec.Windows = []v1alpha1.Window{{Schedule: "@daily", Duration: v1alpha1.Duration{Duration: time.Hour}, TimeZone: "Nowhere"}}
	c.Create(&v1alpha1.ReplacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace + "-b"}, Spec: spec})
	expect(c, r, values{`berth_replacement_policies{state="not_ready"}`: 1, "berth_replacement_policies": 2, "berth_replacement_due_nodes": 2})

	c.Patch(&v1alpha1.ReplacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace + "-a"}}, `{"metadata":{"annotations":{"berth.dev/paused":"true"}}}`)
	expect(c, r, values{`berth_replacement_policies{state="paused_on_request"}`: 1, `berth_replacement_due_nodes{waiting_for="Paused"}`: 2})
}

func workloadsAreCounted(c *harness.Cluster, r harness.Controller) {
	g := c.NewGroup(2)
	add := func(name string, state v1alpha1.ManagementState) {
		c.Create(&v1alpha1.Workload{
			ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: name},
			Spec:       v1alpha1.WorkloadSpec{Template: c.Deployment(name, 0).Spec.Template, NodeSelector: g.Labels(), ManagementState: state, MinReadySeconds: new(int32(0))},
		})
	}
	add("agent", v1alpha1.Managed)
	expect(c, r, values{
		`berth_workloads{state="ready"}`: 1, "berth_workloads_desired_pods": 2, "berth_workloads_available_pods": 2, "berth_workloads_skipped_pods": 0,
	})
	add("paused", v1alpha1.Unmanaged)
	c.Create(c.Deployment("taken", 0))
	add("taken", v1alpha1.Managed)
	expect(c, r, values{`berth_workloads{state="unmanaged"}`: 1, `berth_workloads{state="degraded"}`: 1, "berth_workloads": 3})
}

func callsMatchTheSimulators(c *harness.Cluster, r harness.Controller) {
	c.Eventually("each call that AWS has seen is counted", func() error {
		counted, seen := values{}, values{}
		for _, s := range scrape(c, r)["berth_aws_calls_total"].series {
			if _, action, _ := strings.Cut(s.labels["action"], ":"); s.value > 0 {
				counted[action] += s.value
			}
		}
		for _, call := range c.AWS.Calls(0) {
			seen[call.Action]++
		}
		return harness.Equal(counted, seen)
	})
}

// labelsAreBounded requires that nodes, pods, policies and failures have added no series but these.
func labelsAreBounded(c *harness.Cluster, first, last page) {
	before := first.own().seriesNames()
	added := slices.DeleteFunc(last.own().seriesNames(), func(name string) bool { return slices.Contains(before, name) })
	c.Expect("the series that were not there at the start", harness.Equal(added, []string{
		`berth_orchestration_candidates_retired_total{method="requested"}`,
		`berth_orchestration_commands_total{method="maxage",result="failed"}`,
		`berth_orchestration_commands_total{method="requested",result="failed"}`,
		`berth_orchestration_commands_total{method="requested",result="succeeded"}`,
		`berth_orchestration_replacement_failures_total{consolidation_type="",method="maxage"}`,
		`berth_orchestration_replacement_failures_total{consolidation_type="",method="requested"}`,
		`branch_provider_operation_latency{branch_provider_operation="annotate_branch_eni",resource_count="1"}`,
		`branch_provider_operation_latency{branch_provider_operation="create_branch_eni",resource_count="1"}`,
	}))
	// The libraries' series come and go, but none may name a test's object, an instance or an ENI.
	named := regexp.MustCompile(`\bt\d+-|\b(i|eni)-[0-9a-f]{8}`)
	c.Expect("the series with a name in them", harness.Equal(slices.IndexFunc(last.seriesNames(), named.MatchString), -1))
	// Prometheus would rename a label that its discovery also sets.
	for name, f := range last.own() {
		for _, label := range []string{"job", "instance", "namespace", "pod", "container", "service", "endpoint", "node"} {
			c.Expect(name, harness.That(!slices.Contains(f.labelNames(), label), "it has the label %s", label))
		}
	}
}

const leaderGauge = "leader gauge"

// row is a metric as the manual lists it.
type row struct{ Type, Labels string }

func documented(t *testing.T) map[string]row {
	t.Helper()
	rows := map[string]row{}
	for _, found := range regexp.MustCompile("(?m)^\\| `([a-z]\\w+)` \\|([^|]*)\\|([^|]*)\\|").FindAllStringSubmatch(string(read(t, "docs/monitoring.md")), -1) {
		rows[found[1]] = row{strings.TrimSpace(found[2]), strings.TrimSpace(found[3])}
	}
	return rows
}

func describe(leader, standby page) map[string]row {
	all := standby.own()
	maps.Copy(all, leader.own())
	rows := map[string]row{}
	for name, f := range all {
		if _, onStandby := standby[name]; f.kind == "gauge" && !onStandby {
			f.kind = leaderGauge
		}
		rows[name] = row{f.kind, strings.Join(f.labelNames(), ", ")}
	}
	return rows
}
