package plan_test

import (
	"testing"

	"github.com/berth-k8s/berth/internal/replacement/plan"
)

func TestAShellWordIsPrintableAndKeepsEveryByte(t *testing.T) {
	for text, want := range map[string]string{
		"pdb/web": "pdb/web", "": "''", "it's $(x)": `'it'\''s $(x)'`, "a\x1b1'\n\u009b": `$'a\0331\047\012\302\233'`,
	} {
		equal(t, plan.ShellWord(text), want)
	}
}
