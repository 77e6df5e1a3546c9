package workloads_test

import (
	"github.com/berth-k8s/berth/test/internal/harness"
)

func autoscalerAnnotation(c *harness.Cluster) {
	const key = "cluster-autoscaler.kubernetes.io/daemonset-pod"
	nodes := addNodes(c, 2)
	w := start(c, nodes)
	before := settled(c, w, nodes...)
	annotated := func(value string) {
		c.T.Helper()
		c.Eventually("each pod has the value "+value, func() error {
			var got []string
			for _, pod := range c.Pods(agent) {
				got = append(got, pod.Annotations[key])
			}
			return harness.Equal(got, []string{value, value})
		})
	}
	annotated("true")
	// An upgrade finds pods like these.
	for _, pod := range c.Pods(agent) {
		c.Patch(pod, `{"metadata":{"annotations":{"`+key+`":null}}}`)
	}
	annotated("true")
	c.Expect("the pods", harness.Equal(settled(c, w, nodes...), before))

	release(c, w, "2", harness.Annotated(key, "false"))
	settled(c, w, nodes...)
	annotated("false")
}
