// Package roll_test follows the manual's task "Roll a fleet onto a new image", with the real binary and kubectl.
package roll_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/test/internal/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func TestRoll(t *testing.T) {
	c := harness.StartForReplacements(t, harness.Options{Flags: []string{"--parts=replacement"}})
	c.Run("a fleet goes onto a new image as the manual says", rollByTheManual)
	c.Together(harness.Tests{
		"more than 500 nodes go in order with nobody watching": rollInSequence,
		"a policy is paused and resumed by command":            pausePolicy,
	})
}

// operator has a shell that knows only the sandbox.
type operator struct {
	c   *harness.Cluster
	env []string
}

func newOperator(c *harness.Cluster) operator {
	kubectl, err := harness.Tool{Name: "kubectl", Version: "1.34", CondaPackage: "kubernetes-client"}.Find()
	c.Must(err)
	kubeconfig, err := c.Kubeconfig("operator", sandbox.Masters)
	c.Must(err)
	home := c.T.TempDir()
	c.Must(errors.Join(os.Symlink(kubectl, filepath.Join(home, "kubectl")), os.Symlink(harness.Binary(c.T), filepath.Join(home, "berth"))))
	return operator{c, append(c.AWSEnv(), harness.RaceEnv, "HOME="+home, "PATH="+home, "KUBECONFIG="+kubeconfig)}
}

// run gives the shell one command, and returns all that it printed.
func (o operator) run(wantCode int, command string) string {
	o.c.T.Helper()
	return o.runWhile(func() {}, wantCode, command)
}

// runWhile is run, with something to do once the command has started.
func (o operator) runWhile(meanwhile func(), wantCode int, command string) string {
	o.c.T.Helper()
	var printed strings.Builder
	cmd := exec.CommandContext(o.c.Context(), "/bin/sh", "-c", "exec "+command)
	cmd.Env, cmd.Stdout, cmd.Stderr = o.env, &printed, &printed
	o.c.Must(cmd.Start())
	meanwhile()
	err := cmd.Wait()
	output := printed.String()
	o.c.T.Logf("$ %.200s\n%s", command, output)
	o.c.Must(harness.That(cmd.ProcessState.ExitCode() == wantCode, "want exit code %d, and got %v", wantCode, err))
	o.c.Expect("crashes", harness.Equal(harness.Crashes(output), nil))
	o.c.Expect("the output", harness.That(!strings.ContainsAny(output, "\r\x1b"), "it is not plain lines"))
	return output
}

// matches returns the first group of each match.
func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func contains(text string, parts ...string) (err error) {
	for _, part := range parts {
		err = errors.Join(err, harness.That(strings.Contains(text, part), "it lacks %q", part))
	}
	return err
}
