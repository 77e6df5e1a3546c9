package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/berth-k8s/berth/internal/cli/request"
	"github.com/berth-k8s/berth/internal/cli/terminal"
)

func newResumeCommand() *cobra.Command {
	kube := genericclioptions.NewConfigFlags(false)
	cmd := &cobra.Command{
		Use:   "resume [REPLACEMENT | NODE | POLICY]",
		Short: "Resume a paused replacement or policy",
		Long: `Resume a paused replacement or policy.

If failures have paused one of a policy's groups, the policy also forgets its
failures and tries again. With no name, it resumes the only replacement that is
under way.`,
		Example: `  berth resume
  berth resume policy/web`,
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
			return request.Resume(cmd.Context(), terminal.NewScreen(cmd.OutOrStdout()), c, target)
		},
	}
	addKubeFlags(cmd, kube)
	return cmd
}
