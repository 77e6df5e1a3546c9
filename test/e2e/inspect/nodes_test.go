package inspect_test

import (
	"os/exec"
	"regexp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/test/internal/harness"
)

// blockedNode frees a policy's node with nothing but the commands that berth explain node prints.
func (w world) blockedNode(c *harness.Cluster) {
	g, sh := c.NewGroup(1), w.admin(c)
	node := g.Nodes[0]
	sh.expect("explain node "+node.Name+"-absent", 1, "there is no node")
	sh.expect("explain no node/"+strings.ToUpper(node.Name), 0, "in Auto Scaling group", "No ReplacementPolicy selects it", "nothing was found that blocks it")

	pod := c.AddPod("bare", harness.On(node))
	c.WaitRunning(pod)
	c.Patch(pod, `{"metadata":{"annotations":{"berth.dev/do-not-disrupt":"true"}}}`)
	day := &v1alpha1.Duration{Duration: 24 * time.Hour}
	policy := &v1alpha1.ReplacementPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: c.Namespace, Annotations: map[string]string{v1alpha1.PausedAnnotation: "true"}},
		Spec: v1alpha1.ReplacementPolicySpec{
			NodeSelector: metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/hostname": node.Name}},
			MaxAge:       &v1alpha1.Duration{Duration: time.Millisecond}, RetryDelay: day,
		},
	}
	c.Create(policy)
	defer c.Delete(policy)
	line := "explain node " + node.Name
	sh.await(line, 0, "It is due under policy "+policy.Name+", for MaxAge", "It waits for Paused", "berth resume policy "+policy.Name, "No earlier attempt")
	c.Patch(policy, `{"metadata":{"annotations":null}}`)
	sh.await(line, 0, "It waits for RetryDelay", "DoNotDisrupt: pod", "NoController: pod", "the policy's allowUnmanagedPods", "ended as Failed")
	sh.withoutAWS().expect(line, 0, "NoController: pod", "whether its Auto Scaling group would block it is not known")
	sh.expect("status", 0, policy.Name+" 1 1 1 1 0", node.Name+" "+policy.Name+" MaxAge not started:")

	kubectl, err := harness.Tool{Name: "kubectl", Version: "1.34", CondaPackage: "kubernetes-client"}.Find()
	c.Must(err)
	output, err := sh.command("explain", "node", node.Name).Output()
	c.Must(err)
	c.T.Log("\n" + string(output))
	commands := regexp.MustCompile(`kubectl (.*)`).FindAllStringSubmatch(string(output), -1)
	c.Must(harness.Equal(len(commands), 3))
	// The first asks for another attempt, and so comes last.
	for _, command := range append(commands[1:], commands[0]) {
		cmd := exec.CommandContext(c.Context(), "sh", "-c", `"$0" `+command[1], kubectl)
		cmd.Env = sh.env
		said, err := cmd.CombinedOutput()
		c.Must(harness.That(err == nil, "%s: %v: %s", command[0], err, said))
	}
	sh.await(line, 0, "There is no node "+node.Name+" now", "ended as Succeeded")
}
