package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReplaceRefusesMistakesBeforeItConnects(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	noContext := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(noContext, []byte(`{"apiVersion":"v1","kind":"Config","clusters":[{"name":"c","cluster":{"server":"https://cluster.invalid"}}]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"name the nodes":                nil,
		"not both":                      {"a", "-l", "pool=web"},
		"needs --dry-run":               {"a", "-o", " JSON"},
		"not table, wide, json or yaml": {"a", "--dry-run", "-o", "xml"},
		"such as 90s":                   {"a", "--drain-timeout=soon"},
		"must be above 0":               {"a", "--initialization-timeout=0"},
		"--parallelism: 0":              {"a", "--parallelism=0"},
		"no cluster is configured":      {"node/A", "--initialization-timeout=90", "--load-balancer-delay=0"},
		"no current context":            {"a", "--kubeconfig", noContext},
	} {
		if code, output := run(t, append([]string{"replace"}, args...)...); code != 1 || !strings.Contains(output, want) {
			t.Errorf("%q: exit code %d and %q, want 1 and %q", args, code, output, want)
		}
	}
}
