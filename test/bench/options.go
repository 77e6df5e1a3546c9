package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// options are the command line, checked.
type options struct {
	berth, upstream           string
	berthFlags, upstreamFlags []string
	subjects                  []subject
	cases                     []*benchCase
	logs, kubectl             string
	replaceNodes, rollNodes   int
	editPods                  int
	drainPods, evictPods      int
	spot                      spotOptions
}

func parseOptions(args []string) (options, error) {
	var o options
	f := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	f.StringVar(&o.berth, "berth", "", "Berth binary (default: build one)")
	f.StringVar(&o.upstream, "upstream", "", "binary of the AWS VPC resource controller, to compare with")
	f.StringVar(&o.logs, "logs", "", "folder in which to keep every process's log (default: keep them only after a failure)")
	f.StringVar(&o.kubectl, "kubectl", "", "kubectl binary for the drain cases (default: the one on PATH)")
	f.IntVar(&o.replaceNodes, "replace-nodes", 3, "nodes in the drain and replace cases")
	f.IntVar(&o.rollNodes, "roll-nodes", 100, "nodes in the case roll")
	f.IntVar(&o.editPods, "edit-pods", 1000, "running pods in the case policy-edit")
	f.IntVar(&o.drainPods, "drain-pods", 10, "single-replica Services in the case evict-drain")
	f.IntVar(&o.evictPods, "evict-pods", 110, "evictions at once in the case evict-pass")
	o.spot.addFlags(f)
	berthFlags := f.String("berth-flags", "", "more flags for Berth, separated by spaces")
	upstreamFlags := f.String("upstream-flags", "", "more flags for upstream, separated by spaces")
	only := f.String("only", "", "measure only berth, or only upstream")
	names := f.StringSlice("cases", nil, "cases to run, of "+caseNames()+" (default: all that can run)")
	if err := f.Parse(args); err != nil {
		return o, err
	}
	if f.NArg() > 0 {
		return o, fmt.Errorf("%q is not a flag; choose cases with --cases", f.Arg(0))
	}
	o.berthFlags, o.upstreamFlags = strings.Fields(*berthFlags), strings.Fields(*upstreamFlags)
	if err := errors.Join(findBinary("berth", &o.berth), findBinary("upstream", &o.upstream), o.checkUpstreamFlags(), o.chooseSubjects(*only)); err != nil {
		return o, err
	}
	err := errors.Join(findBinary("kubectl", &o.kubectl), o.spot.check(),
		checkCount("replace-nodes", o.replaceNodes, 50), checkCount("roll-nodes", o.rollNodes, 200), checkCount("edit-pods", o.editPods, 5000),
		checkCount("drain-pods", o.drainPods, 50), checkCount("evict-pods", o.evictPods, 125))
	if err != nil {
		return o, err
	}
	return o, o.chooseCases(*names)
}

func checkCount(flag string, n, most int) error {
	if n < 1 || n > most {
		return fmt.Errorf("--%s: %d is not from 1 to %d", flag, n, most)
	}
	return nil
}

// findBinary makes the path absolute, since controllers run in another folder.
func findBinary(flag string, path *string) error {
	if *path == "" {
		return nil
	}
	info, err := os.Stat(*path)
	if err == nil && (!info.Mode().IsRegular() || info.Mode()&0o111 == 0) {
		err = fmt.Errorf("%s is not an executable file", *path)
	}
	if err == nil {
		*path, err = filepath.Abs(*path)
	}
	if err != nil {
		return fmt.Errorf("--%s: %w", flag, err)
	}
	return nil
}

func (o *options) checkUpstreamFlags() error {
	if len(o.upstreamFlags) > 0 && o.upstream == "" {
		return errors.New("--upstream-flags needs --upstream")
	}
	for _, flag := range o.upstreamFlags {
		if name, _, _ := strings.Cut(strings.TrimLeft(flag, "-"), "="); name == "role-arn" {
			return errors.New("--upstream-flags: --role-arn is refused, because with it upstream calls the real STS endpoint")
		}
	}
	return nil
}

func (o *options) chooseSubjects(only string) error {
	switch chosen := subject(strings.ToLower(strings.TrimSpace(only))); {
	case chosen != "" && chosen != berth && chosen != upstream:
		return fmt.Errorf("--only: %q is neither berth nor upstream", only)
	case chosen == upstream && o.upstream == "":
		return errors.New("--only=upstream needs --upstream")
	case chosen != "":
		o.subjects = []subject{chosen}
	case o.upstream != "":
		o.subjects = []subject{berth, upstream}
	default:
		o.subjects = []subject{berth}
	}
	return nil
}

func (o *options) chooseCases(names []string) error {
	chosen := map[*benchCase]bool{}
	for _, typed := range names {
		at := slices.IndexFunc(allCases, func(c *benchCase) bool { return strings.EqualFold(c.name, strings.TrimSpace(typed)) })
		if at < 0 {
			return fmt.Errorf("--cases: %q is not one of %s", typed, caseNames())
		}
		if err := o.obstacle(allCases[at]); err != nil {
			return fmt.Errorf("--cases: %w", err)
		}
		chosen[allCases[at]] = true
	}
	for _, c := range allCases {
		if chosen[c] || len(chosen) == 0 && o.obstacle(c) == nil {
			o.cases = append(o.cases, c)
		}
	}
	return nil
}

// obstacle says why a case cannot run with the chosen controllers.
func (o *options) obstacle(c *benchCase) error {
	switch {
	case c.participants == bothTogether && len(o.subjects) < 2:
		return fmt.Errorf("%s runs both controllers: give --upstream, and not --only", c.name)
	case c.participants == berthAlone && !o.needsBerth():
		return fmt.Errorf("%s runs only Berth", c.name)
	case c == drainCase, c == drainENICase, c == evictDrainCase, c == spotRoomDrainCase, c == spotFullDrainCase:
		_, err := o.findKubectl()
		return err
	}
	return nil
}

func (o *options) needsBerth() bool { return slices.Contains(o.subjects, berth) }

func (o *options) trials() []trial {
	var trials []trial
	for _, c := range o.cases {
		for _, s := range o.subjects {
			if s == berth || c.participants == eachInTurn {
				trials = append(trials, trial{c, s})
			}
		}
	}
	return trials
}
