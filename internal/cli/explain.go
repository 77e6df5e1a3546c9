package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-k8s/berth/internal/input"
)

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain",
		Short: "Say what Berth makes of a node or a pod",
		// Without these two fields, cobra would answer a mistyped subcommand with
		// the help text and exit code 0.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return fmt.Errorf("say what to explain: %[1]s pod NAME, or %[1]s node NAME", cmd.CommandPath())
		},
	}
	cmd.AddCommand(newExplainNodeCommand(), newExplainPodCommand())
	return cmd
}

// withKindApart rewrites "explain KIND/NAME" as "explain KIND NAME", since each
// kind is a subcommand with its own flags.
func withKindApart(root *cobra.Command, args []string) []string {
	cmd, _, err := root.Find(args)
	if err != nil || cmd.Name() != "explain" {
		return args
	}
	for i, arg := range args {
		if kind, name, found := strings.Cut(input.Clean(arg), "/"); found {
			// If the argument is a flag's value, such as a path, this finds no subcommand.
			apart := slices.Concat(args[:i], []string{kind, name}, args[i+1:])
			if sub, _, err := root.Find(apart); err == nil && sub != cmd && (sub.Name() == kind || sub.HasAlias(kind)) {
				return apart
			}
		}
	}
	return args
}

func newExplainNodeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "node NAME",
		Aliases: []string{"nodes", "no"},
		Short:   "Say whether a node is due, what holds or blocks it, and what happened last time",
		Long: `Say whether a ReplacementPolicy has a node due and why, and which budget, window,
pause or health gate holds it. Show any notice from AWS, the replacement under
way, and how the last one ended.

For a node that is not being replaced, it runs preflight with the policy's options,
and gives the remedy for each blocker. That needs the same read access as
berth replace --dry-run. What cannot be read is left out, and a note says why.`,
		Example: `  berth explain node ip-10-0-1-23.ec2.internal`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("%s takes the name of one node, and got %d", cmd.CommandPath(), len(args))
			}
			return nil
		},
	}
	flags := addClusterFlags(cmd)
	region := cmd.Flags().String("aws-region", "", regionUsage)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completeNames(flags.kube, "Node")(cmd, args, typed)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := strings.TrimPrefix(input.Clean(args[0]), "node/")
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return fmt.Errorf("%q is not the name of a node", args[0])
		}
		cluster, err := flags.cluster()
		if err != nil {
			return err
		}
		text, err := cluster.ExplainNode(cmd.Context(), name, input.Clean(*region))
		if err == nil {
			_, err = io.WriteString(cmd.OutOrStdout(), text)
		}
		return err
	}
	return cmd
}

func newExplainPodCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "pod (NAME | NAMESPACE/NAME)",
		Aliases: []string{"pods", "po"},
		Short:   "Say which policies match a pod, and what it was given or waits for",
		Long: `Say which SecurityGroupPolicies match a pod and why, and why the others do not.
Then say which branch ENI or Windows address it was given and which security
groups it really has, or what it waits for or lacks, and what to do about it.

The groups come from EC2 if this shell has AWS credentials, and otherwise from
the controller's ledger.`,
		Example: `  berth explain pod web-0 -n shop
  berth explain pod shop/web-0`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("%s takes the name of one pod, and got %d", cmd.CommandPath(), len(args))
			}
			return nil
		},
	}
	flags := addClusterFlags(cmd)
	region := cmd.Flags().String("aws-region", "", regionUsage)
	cmd.ValidArgsFunction = completePods(flags.kube)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		key, err := podKey(args[0], *flags.kube.Namespace)
		if err != nil {
			return err
		}
		cluster, err := flags.cluster()
		if err != nil {
			return err
		}
		if key.Namespace, err = flags.namespaceOr(key.Namespace); err != nil {
			return err
		}
		text, err := cluster.ExplainPod(cmd.Context(), key, input.Clean(*region))
		if err == nil {
			_, err = io.WriteString(cmd.OutOrStdout(), text)
		}
		return err
	}
	return cmd
}

// podKey parses NAME, NAMESPACE/NAME, or pod/NAME as kubectl prints it. flag is
// the value of --namespace. The namespace is "" if neither gives one.
func podKey(arg, flag string) (types.NamespacedName, error) {
	key := types.NamespacedName{Namespace: input.Clean(flag), Name: strings.TrimPrefix(input.Clean(arg), "pod/")}
	if namespace, name, qualified := strings.Cut(key.Name, "/"); qualified {
		if key.Namespace != "" && key.Namespace != namespace {
			return key, errors.New("the name and --namespace give different namespaces")
		}
		key = types.NamespacedName{Namespace: namespace, Name: name}
	}
	if len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		return key, fmt.Errorf("%q is not the name of a pod", arg)
	}
	if len(validation.IsDNS1123Label(cmp.Or(key.Namespace, "default"))) > 0 {
		return key, fmt.Errorf("%q is not the name of a namespace", key.Namespace)
	}
	return key, nil
}
