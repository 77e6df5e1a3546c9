package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/app"
	"github.com/berth-k8s/berth/internal/cli/flags"
	"github.com/berth-k8s/berth/internal/cli/terminal"
)

// cleanupFlags are the controller's flags that berth cleanup takes too. The
// chart's uninstall hook passes them on.
var cleanupFlags = []string{
	"cluster-name", "vpc-id", "aws-region", "role-arn", "aws-call-timeout", "branch-eni-cooldown", "windows-address-cooldown",
	"leader-lease-duration-seconds", "leader-lease-renew-deadline", "leader-lease-retry-period",
}

func newCleanupCommand() *cobra.Command {
	var (
		opts    app.Options
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Remove what pod network leaves behind",
		Long: `Remove what pod network leaves behind when no controller takes its place:
CNINodes' finalizers, nodes' capacity for ENIs and addresses, and the ENIs and
Windows addresses that no pod has had for a cool-down. The chart runs this when
it is uninstalled. Run it again once the pods that had ENIs have gone.

It acts only while it holds pod network's lease, and changes nothing if AWS's
controller takes that. What pods use stays, and so do attached trunks. The exit
code is 1 if something else could not be removed. It is safe to interrupt.`,
		Example: "  berth cleanup --cluster-name prod --vpc-id vpc-0123456789abcdef0",
		Args:    noArguments, ValidArgsFunction: cobra.NoFileCompletions,
	}
	// Register all of the controller's flags on a dummy command, so that the
	// options which cleanup does not expose still get their defaults.
	controller := &cobra.Command{}
	flags.AddController(controller.Flags(), &opts)
	for _, name := range cleanupFlags {
		cmd.Flags().AddFlag(controller.Flags().Lookup(name))
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Minute, "how long it may take, the waits for the lease and the cool-down included")
	kube := genericclioptions.NewConfigFlags(false)
	kube.Namespace = nil
	kube.AddFlags(cmd.Flags())
	completeFlag(cmd, "context", completeContexts(kube))

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if timeout <= 0 {
			return fmt.Errorf("--timeout: %s is not above 0", timeout)
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		// Ignore write errors: a closed pipe should not stop the clean-up half way.
		say := func(line string) { _, _ = fmt.Fprintln(cmd.OutOrStdout(), terminal.Text(line)) }
		report, err := app.CleanUp(ctx, opts, func() (*rest.Config, client.Options, error) {
			c, config, err := connect(kube, 0)
			if err != nil {
				return nil, client.Options{}, err
			}
			return config, client.Options{Scheme: c.Scheme()}, nil
		}, say)
		if report == nil {
			return err
		}
		lines := report.Lines()
		if len(lines) == 0 && err == nil {
			lines = []string{"Nothing of pod network's is left"}
		}
		for _, line := range lines {
			say(line)
		}
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return fmt.Errorf("not finished within --timeout=%s: %w", timeout, err)
		}
		return err
	}
	return cmd
}
