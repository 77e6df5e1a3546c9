package plan_test

import (
	"testing"

	"github.com/berth-k8s/berth/internal/replacement/clustertest"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

func TestAShellWordIsPrintableAndKeepsEveryByte(t *testing.T) {
	for text, want := range map[string]string{
		"pdb/web": "pdb/web", "": "''", "it's $(x)": `'it'\''s $(x)'`, "a\x1b1'\n\u009b": `$'a\0331\047\012\302\233'`,
	} {
		equal(t, plan.ShellWord(text), want)
	}
}

func TestOneCommandRemovesEveryDoNotDisruptMark(t *testing.T) {
	const ours, karpenters = "berth.dev/do-not-disrupt", "karpenter.sh/do-not-disrupt"
	c := clustertest.New(all(annotated(ours, "true"), annotated(karpenters, "true"), func(c *cluster) {
		c.Node.Annotations = map[string]string{ours: "true", karpenters: "true", "cluster-autoscaler.kubernetes.io/scale-down-disabled": "false"}
	}))
	found := objections(c, nothing)
	equal(t, len(found), 2)
	for _, o := range found {
		planner(c).Advise(&o, c.Node)
		says(t, o.Blocker.Message, "the annotations "+ours+" and "+karpenters)
		equal(t, o.Remedy.Command.After, ours+"- "+karpenters+"-")
	}
}
