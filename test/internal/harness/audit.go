package harness

import (
	"fmt"
	"regexp"
	"strings"
)

const tailLines = 40

var crash = regexp.MustCompile(`WARNING: DATA RACE|fatal error: |panic: |Observed a panic|panicked|"dpanic"`)

// Crashes returns the start of each race report and panic in a process's output.
func Crashes(output string) []string {
	var reports []string
	for _, at := range crash.FindAllStringIndex(output, 5) {
		lines := strings.SplitN(output[strings.LastIndexByte(output[:at[0]], '\n')+1:], "\n", tailLines+1)
		reports = append(reports, strings.Join(lines[:min(len(lines), tailLines)], "\n"))
	}
	return reports
}

// Tail returns the last lines of a log.
func Tail(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}

// Settle waits until the invariant checker finds no leak and no drift, and ends
// the test if it keeps finding some. Other tests' work in progress looks like a
// leak, so do not call it under Together.
func (c *Cluster) Settle() {
	c.T.Helper()
	c.Must(c.CheckInvariants(c.Context()))
}

// audit fails the test for each problem that has not been reported yet: an
// invariant violation, a missing permission, a panic or data race in a
// controller, or a controller's unexpected exit.
func (c *Cluster) audit() {
	violations, err := c.Violations(c.Context())
	c.Expect("check the invariants", err)
	for _, violation := range violations {
		c.reportOnce(violation.String(), "an invariant does not hold: "+violation.String())
	}
	for _, refusal := range c.UnexpectedRefusals() {
		c.reportOnce(refusal, "the controller lacks a permission: "+refusal)
	}
	for _, r := range c.Controllers() {
		for i, report := range Crashes(r.Log()) {
			c.reportOnce(fmt.Sprint(r.LogPath(), i), "in the controller's log:\n"+report)
		}
		if err := r.Err(); err != nil && r.expectedExit.Load() != int64(r.PID()) {
			c.reportOnce(fmt.Sprint(r.PID()), err.Error())
		}
	}
}

func (c *Cluster) reportOnce(key, message string) {
	if _, known := c.shared.reported.LoadOrStore(key, true); !known {
		c.T.Error(message)
	}
}

// finish is the cluster's last cleanup. It checks for leaks while the
// controllers still run, requires them to stop cleanly, and audits once more.
func (c *Cluster) finish() {
	failedBefore := c.T.Failed()
	c.AWS.ClearFaults()
	if !failedBefore {
		c.Expect("at the end", c.CheckInvariants(c.Context()))
	}
	for _, r := range c.Controllers() {
		if r.Running() {
			c.Expect("stop the controller", r.Controller.Stop(c.Context()))
		}
	}
	c.audit()
	if _, explained := c.shared.reported.Load(c.shared); !explained {
		c.explainFailure()
	}
}

// explainFailure logs the end of each controller's log if the test has failed.
func (c *Cluster) explainFailure() {
	if !c.T.Failed() {
		return
	}
	c.shared.reported.Store(c.shared, true)
	for i, r := range c.Controllers() {
		c.T.Logf("the log of controller %d ends:\n%s", i+1, Tail(r.Log()))
	}
}
