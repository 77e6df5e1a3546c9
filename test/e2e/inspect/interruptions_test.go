package inspect_test

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/test/internal/harness"
)

func TestDoctorChecksTheQueueAndTheHook(t *testing.T) {
	c := harness.Start(t, harness.Options{Interruptions: true})
	hooked, bare := c.NewGroup(1), c.NewGroup(1)
	c.Must(c.AWS.EditScalingGroup(bare.Name, func(g *awssim.ScalingGroup) { g.Hooks = nil }))
	sh := world{}.admin(c).with("AWS_ACCESS_KEY_ID=doctor")
	const doctor = "doctor --parts=replacement --checks=aws,interruptions"
	sh.expect(doctor+" --interruption-queue="+sandbox.QueueName, 0,
		"ok aws interruptions 5 of its 12", "ok interruption queue berth exists",
		"ok termination hook berth is on "+hooked.Name, "warn termination hook berth is missing from "+bare.Name)
	sh.expect(doctor+" --interruption-queue=misspelt", 1, "FAIL interruption queue misspelt: GetQueueUrl")
	sh.expect(doctor, 0, "skip termination hook", "!interruption queue")

	// Berth's Deployment lacks --interruptions. No node takes the handler's pod.
	berth := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: "berth", Labels: berthLabels}}
	berth.Spec = c.Deployment("berth", 0, func(pod *corev1.Pod) { pod.Spec.Containers[0].Args = []string{"controller"} }).Spec
	c.Create(berth, c.Deployment("handler", 1, func(pod *corev1.Pod) {
		pod.Spec.NodeSelector = map[string]string{"absent": "true"}
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "QUEUE_URL", Value: c.Queue.URL}}
	}))
	sh.expect(doctor, 1, "FAIL termination hook berth is on "+hooked.Name+" while --interruptions is off")
	sh.expect(doctor+" --interruption-queue="+c.Queue.URL, 1, "FAIL interruption queue Deployment "+c.Namespace+"/handler reads it too")

	touched := slices.DeleteFunc(c.AWS.Calls(0), func(call awssim.Call) bool {
		return call.AccessKey != "doctor" || !call.Change && !strings.HasSuffix(call.Action, "Message")
	})
	c.Expect("the doctor's changes and receipts", harness.Equal(len(touched), 0))
}
