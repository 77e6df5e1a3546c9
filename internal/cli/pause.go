package cli

import (
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-k8s/berth/internal/cli/request"
	"github.com/berth-k8s/berth/internal/cli/terminal"
)

func newPauseCommand() *cobra.Command {
	var (
		timeout time.Duration
		kube    = genericclioptions.NewConfigFlags(false)
	)
	cmd := &cobra.Command{
		Use:   "pause [REPLACEMENT | NODE | POLICY]",
		Short: "Pause a replacement or a policy between pods",
		Long: `Pause a replacement, or a policy with its replacements, between pods.

No further node or pod starts to move, and the drain's time-out stands still. It
returns once the launches, moves and terminations under way have ended. With no
name, it pauses the only replacement that is under way.`,
		Example: `  berth pause
  berth pause policy/web`,
		ValidArgsFunction: completeRolls(kube, true),
		RunE: func(cmd *cobra.Command, args []string) error {
			target, err := request.ParseTarget(args...)
			if err != nil {
				return err
			}
			c, _, err := connect(kube, inspectTimeout)
			if err != nil {
				return err
			}
			return request.Pause(cmd.Context(), terminal.NewScreen(cmd.OutOrStdout()), c, target, timeout)
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 10*time.Minute, "how long to wait for the pause to take effect; with 0, only ask for it")
	addKubeFlags(cmd, kube)
	return cmd
}
