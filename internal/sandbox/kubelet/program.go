package kubelet

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// program is what a command would do if it ran. Nothing is ever executed.
type program struct {
	// runs is how long it takes to exit with exitCode, or Never.
	runs     time.Duration
	exitCode int32
	// ignoresSIGTERM means that only SIGKILL cuts it short.
	ignoresSIGTERM bool
}

var (
	statementEnd = regexp.MustCompile(`;|\n|&&`)
	sleepOperand = regexp.MustCompile(`^(\d*\.?\d+)([smhd]?)$`)
	sleepUnits   = map[string]time.Duration{"": time.Second, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}
)

// parseCommand works out how long a command would run and how it would exit. It
// understands sleep, exit, true, false, echo and trap, alone or in the script
// of sh -c. Any other command is taken to run for the duration given as unknown
// and then succeed, and the rest of the script is ignored.
func parseCommand(command []string, unknown time.Duration) program {
	script := strings.Join(command, " ")
	if len(command) >= 3 && slices.Contains([]string{"sh", "bash", "ash"}, path.Base(command[0])) && strings.HasPrefix(command[1], "-") && strings.Contains(command[1], "c") {
		script = command[2]
	}
	if strings.TrimSpace(script) == "" {
		return program{runs: unknown}
	}
	var p program
	ends := statementEnd.FindAllString(script, -1)
	for i, statement := range statementEnd.Split(script, -1) {
		words := strings.Fields(statement)
		if len(words) > 0 && words[0] == "exec" {
			words = words[1:]
		}
		if len(words) == 0 || i > 0 && ends[i-1] == "&&" && p.exitCode != 0 {
			continue
		}
		switch name, operands := path.Base(words[0]), words[1:]; name {
		case "sleep":
			p.runs, p.exitCode = min(p.runs+sleepTime(operands), Never), 0
		case "true", "echo":
			p.exitCode = 0
		case "false":
			p.exitCode = 1
		case "trap":
			if len(operands) > 1 && (operands[0] == "''" || operands[0] == `""`) {
				p.ignoresSIGTERM = p.ignoresSIGTERM || slices.ContainsFunc(operands[1:], func(signal string) bool {
					return signal == "TERM" || signal == "SIGTERM" || signal == "15"
				})
			}
		case "exit":
			if code, err := strconv.ParseUint(strings.Join(operands, " "), 10, 8); err == nil {
				p.exitCode = int32(code)
			}
			return p
		default:
			p.runs, p.exitCode = min(p.runs+unknown, Never), 0
			return p
		}
	}
	return p
}

// sleepTime parses the operand of sleep. It returns Never for "infinity", and
// for anything that it cannot parse, such as a variable.
func sleepTime(operands []string) time.Duration {
	match := sleepOperand.FindStringSubmatch(strings.Join(operands, " "))
	if match == nil {
		return Never
	}
	count, _ := strconv.ParseFloat(match[1], 64) // The pattern admits only numbers.
	return time.Duration(min(count*float64(sleepUnits[match[2]]), float64(Never)))
}

// preStopTime is how long a container's preStop hook takes, if nothing cuts it short.
func preStopTime(c corev1.Container) time.Duration {
	if c.Lifecycle == nil || c.Lifecycle.PreStop == nil {
		return 0
	}
	switch hook := c.Lifecycle.PreStop; {
	case hook.Sleep != nil:
		return seconds(hook.Sleep.Seconds)
	case hook.Exec != nil:
		return parseCommand(hook.Exec.Command, 0).runs
	}
	return 0
}

// probeDelay returns how long after its start a container can first be ready.
// That is the longer of the startup and readiness probes' initial delays, since
// both count from the start.
func probeDelay(c corev1.Container) (delay time.Duration) {
	for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe} {
		if probe != nil {
			delay = max(delay, seconds(int64(probe.InitialDelaySeconds)))
		}
	}
	return delay
}

func seconds(count int64) time.Duration {
	return time.Duration(min(count, int64(Never/time.Second))) * time.Second
}
