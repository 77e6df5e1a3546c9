package cli

import (
	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/internal/app"
	"github.com/berth-k8s/berth/internal/cli/flags"
)

func newControllerCommand() *cobra.Command {
	var opts app.Options
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run the controller",
		Long: `Run the controller.

It takes the flags of the AWS VPC resource controller, and reads KUBECONFIG and
the standard AWS environment, AWS_ENDPOINT_URL included. Settings that apply
without a restart are in ConfigMap kube-system/amazon-vpc-cni.

It acts only while it holds lease kube-system/berth, so a second one stands by.`,
		Example: `  berth controller --cluster-name prod --vpc-id vpc-0123456789abcdef0
  berth controller --surge-evictions --webhook-cert-dir /etc/berth/certs`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return app.Run(cmd.Context(), opts) },
	}
	flags.AddController(cmd.Flags(), &opts)
	return cmd
}
