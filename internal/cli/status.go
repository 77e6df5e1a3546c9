package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/cli/inspect"
	"github.com/berth-k8s/berth/internal/cli/terminal"
	"github.com/berth-k8s/berth/internal/input"
)

func newStatusCommand() *cobra.Command {
	var (
		output string
		watch  bool
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show nodes' ENIs and addresses, pods in trouble, policies, replacements, Workloads and settings",
		Long: `Show the whole cluster: each node's capacity and use of branch ENIs or Windows
addresses, the pods that wait for one or lack their security groups, policies
that hold pods back, each ReplacementPolicy with its due, blocked and running nodes,
replacements under way, what Berth has yet to restore in Auto Scaling groups,
Workloads, and the settings in effect. Long tables are cut short; -o json has all.

Much of that comes from the controller. What cannot be reached or may not be
read is left out, and a note says why.`,
		Example: `  berth status --watch
  berth status -o json`,
		Args: noArguments, ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := addClusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		output, err := cleanOutput(output)
		if err != nil {
			return err
		}
		if *flags.kube.Namespace != "" {
			return fmt.Errorf("%s shows the whole cluster, so it takes no --namespace", cmd.CommandPath())
		}
		cluster, err := flags.cluster()
		if err != nil {
			return err
		}
		s := &statusScreen{out: cmd.OutOrStdout(), errOut: cmd.ErrOrStderr(), json: output == "json"}
		s.redraw = watch && !s.json && terminalWidth(s.out) > 0
		return s.run(cmd.Context(), cluster, watch)
	}
	cmd.Flags().StringVarP(&output, "output", "o", "table", "table or json")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep reading until interrupted, and show each change")
	completeFlag(cmd, "output", completeWords("table", "json"))
	return cmd
}

func cleanOutput(typed string) (string, error) {
	if output := input.Clean(typed); output == "table" || output == "json" {
		return output, nil
	}
	return "", fmt.Errorf("--output: %q is not table or json", typed)
}

const (
	clearScreen = "\x1b[H\x1b[2J"
	watchPause  = 2 * time.Second
	// pauseFactor is the least pause between two reads, as a multiple of the time
	// that the last one took. On a large cluster, --watch then spends at most a
	// fifth of its time listing.
	pauseFactor = 4
)

// statusScreen prints statuses. On a terminal, each replaces the last.
// Otherwise a status is printed only if it differs from the last.
type statusScreen struct {
	out, errOut  io.Writer
	json, redraw bool
	// shown is the last status as JSON, or the last error.
	shown string
}

func (s *statusScreen) run(ctx context.Context, cluster inspect.Cluster, watch bool) error {
	for {
		began := time.Now()
		status, err := cluster.Status(ctx)
		pause := max(watchPause, pauseFactor*time.Since(began))
		switch {
		case watch && ctx.Err() != nil:
			return nil
		case err != nil && s.shown == "":
			return err
		case err != nil:
			s.printError(err)
			pause = watchPause
		default:
			if err := s.show(status); err != nil || !watch {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

func (s *statusScreen) printError(err error) {
	if err.Error() != s.shown {
		s.shown = err.Error()
		_, _ = fmt.Fprintln(s.errOut, "berth: will try again:", terminal.Line(s.shown))
	}
}

func (s *statusScreen) show(status inspect.Status) (err error) {
	before := s.shown
	s.shown = status.JSON()
	switch now := time.Now(); {
	case s.redraw:
		_, err = io.WriteString(s.out, clearScreen+status.Table(now))
	case s.shown == before:
	case s.json:
		_, err = io.WriteString(s.out, s.shown)
	case before == "":
		_, err = io.WriteString(s.out, status.Table(now))
	default:
		_, err = fmt.Fprintf(s.out, "\n--- %s\n%s", now.Format(time.TimeOnly), status.Table(now))
	}
	return err
}
