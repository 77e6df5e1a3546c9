package scale_test

import (
	"bytes"
	"os/exec"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/replacement/policy"
	"github.com/berth-k8s/berth/test/internal/harness"
)

// BenchmarkInspect times berth status and berth explain node, from the start of the process to its end, while a
// policy has every node due. The node that is explained is the last, which the policy's status has by name only.
func BenchmarkInspect(b *testing.B) {
	for name, size := range map[string]int{"small": 100, "large": 1000} {
		b.Run(name, func(b *testing.B) {
			binary, f := harness.Binary(b), startFleet(b, size)
			f.makeAllDue(b)
			run := func(b *testing.B, want []string, args ...string) {
				var lines int
				for b.Loop() {
					cmd := exec.CommandContext(b.Context(), binary, append(args, "--kubeconfig", f.kubeconfig)...)
					cmd.Env = f.env
					out, err := cmd.CombinedOutput()
					for _, part := range want {
						if err != nil || !bytes.Contains(out, []byte(part)) {
							b.Fatalf("want %q; error: %v\n%s", part, err, harness.Tail(string(out)))
						}
					}
					lines = bytes.Count(out, []byte("\n"))
				}
				b.ReportMetric(float64(lines), "lines")
			}
			b.Run("status", func(b *testing.B) { run(b, []string{"DUE NODES", "the budget of policy fleet is 0"}, "status") })
			b.Run("explain node", func(b *testing.B) {
				run(b, []string{"in Auto Scaling group fleet", "It waits for Budget", "nothing was found that blocks it"}, "explain", "node", f.nodes[size-1])
			})
		})
	}
}

// makeAllDue has the policy controller make one pass, so that the status is a real one and nothing runs during the measurement.
func (f *fleet) makeAllDue(b *testing.B) {
	config, err := clientcmd.BuildConfigFromFlags("", f.kubeconfig)
	must(b, err)
	kinds := runtime.NewScheme()
	must(b, scheme.AddToScheme(kinds))
	must(b, v1alpha1.AddToScheme(kinds))
	c, err := client.New(config, client.Options{Scheme: kinds})
	must(b, err)
	must(b, c.Create(b.Context(), &v1alpha1.ReplacementPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "fleet"},
		Spec:       v1alpha1.ReplacementPolicySpec{MaxAge: &v1alpha1.Duration{Duration: time.Millisecond}, Budget: new(intstr.FromInt32(0))},
	}))
	_, err = (&policy.Controller{Client: c, Live: c, Events: &record.FakeRecorder{}}).Reconcile(b.Context(), reconcile.Request{})
	must(b, err)
}
