package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-k8s/berth/internal/cli/inspect"
	"github.com/berth-k8s/berth/internal/input"
)

func newGetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get",
		Short: "List what Berth has given to pods",
		// Without these two fields, cobra would answer a mistyped subcommand with
		// the help text and exit code 0.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return fmt.Errorf("say what to get: %s enis", cmd.CommandPath())
		},
	}
	cmd.AddCommand(newGetENIsCommand())
	return cmd
}

const regionUsage = "AWS region (default: the nodes', then AWS_REGION)"

func newGetENIsCommand() *cobra.Command {
	var (
		options inspect.InventoryOptions
		output  string
		all     bool
	)
	cmd := &cobra.Command{
		Use:     "enis",
		Aliases: []string{"eni", "ENIs", "ENI"},
		Short:   "List pods' branch ENIs, and the security groups that they really have",
		Long: `List each pod's branch ENI and the security groups that it really has, and mark
those that differ from what the pod's policies give.

The groups come from EC2 if this shell has AWS credentials, and otherwise from
the controller's ledger. The output says which.`,
		Example: `  berth get enis -n shop
  berth get enis -A --group sg-0123456789abcdef0
  berth get enis -A --group web -o json`,
		Args: noArguments, ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := addClusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		output, err := cleanOutput(output)
		if err != nil {
			return err
		}
		options, err := options.Clean()
		if err != nil {
			return err
		}
		namespace := input.Clean(*flags.kube.Namespace)
		if namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Errorf("%q is not the name of a namespace", namespace)
		}
		cluster, err := flags.cluster()
		if err != nil {
			return err
		}
		if !all {
			if options.Namespace, err = flags.namespaceOr(namespace); err != nil {
				return err
			}
		}
		inventory, err := cluster.Inventory(cmd.Context(), options)
		if err != nil {
			return err
		}
		render := inventory.Table
		if output == "json" {
			render = inventory.JSON
		}
		_, err = io.WriteString(cmd.OutOrStdout(), render())
		return err
	}
	f := cmd.Flags()
	f.BoolVarP(&all, "all-namespaces", "A", false, "list the ENIs of every namespace, whatever --namespace says")
	f.StringArrayVar(&options.Groups, "group", nil, "list only ENIs that have this security group: its id or, where EC2 can be read, its name or tag:KEY=VALUE; repeat it for any of several")
	f.StringVarP(&output, "output", "o", "table", "table or json")
	f.StringVar(&options.Region, "aws-region", "", regionUsage)
	completeFlag(cmd, "output", completeWords("table", "json"))
	return cmd
}
