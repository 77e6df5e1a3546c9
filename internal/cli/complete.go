package cli

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/cli/terminal"
)

// completionTimeout keeps tab completion from freezing the shell when the
// cluster is unreachable.
const completionTimeout = 5 * time.Second

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, complete))
}

func completeWords(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// completeNames completes the names of a cluster-scoped core kind. For Nodes,
// it leaves out those already given as arguments.
func completeNames(kube *genericclioptions.ConfigFlags, kind string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		names := slices.DeleteFunc(listNames(cmd, kube, kind, ""), func(name string) bool { return kind == "Node" && slices.Contains(args, name) })
		return startingWith(typed, "", names), cobra.ShellCompDirectiveNoFileComp
	}
}

func completePods(kube *genericclioptions.ConfigFlags) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		namespace, _, qualified := strings.Cut(typed, "/")
		prefix := namespace + "/"
		if !qualified {
			namespace, _, _ = kube.ToRawKubeConfigLoader().Namespace() // Listing fails too if this does.
			prefix = ""
		}
		return startingWith(typed, prefix, listNames(cmd, kube, "Pod", namespace)), cobra.ShellCompDirectiveNoFileComp
	}
}

func completeContexts(kube *genericclioptions.ConfigFlags) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		config, _ := kube.ToRawKubeConfigLoader().RawConfig() // One that cannot be read has no contexts.
		return startingWith(typed, "", slices.Sorted(maps.Keys(config.Contexts))), cobra.ShellCompDirectiveNoFileComp
	}
}

// listNames returns the names of the objects of a core kind. It returns nothing
// on an error, since completion has no way to show one.
func listNames(cmd *cobra.Command, kube *genericclioptions.ConfigFlags, kind, namespace string) (names []string) {
	list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind + "List"}}
	if c, _, err := connect(kube, completionTimeout); err != nil || c.List(cmd.Context(), &list, client.InNamespace(namespace)) != nil {
		return nil
	}
	for _, object := range list.Items {
		names = append(names, object.Name)
	}
	return names
}

func startingWith(typed, prefix string, names []string) (offers []string) {
	for _, name := range names {
		if strings.HasPrefix(prefix+name, typed) {
			offers = append(offers, terminal.Line(prefix+name))
		}
	}
	return offers
}
