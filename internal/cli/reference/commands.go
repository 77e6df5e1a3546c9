package reference

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
)

// Commands describes every command and flag under root that is not hidden.
func Commands(root *cobra.Command) string {
	kubectl := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	genericclioptions.NewConfigFlags(false).AddFlags(kubectl)
	commands := descendants(root)

	p := newPage("Commands", "internal/cli")
	var index [][]string
	for _, cmd := range commands {
		link := fmt.Sprintf("[%s](#%s)", code(cmd.CommandPath()), strings.ReplaceAll(cmd.CommandPath(), " ", "-"))
		index = append(index, []string{link, prose(cmd.Short)})
	}
	p.table([]string{"Command", "Purpose"}, index)
	p.paragraph("Each takes `--help`. `berth completion bash`, or `zsh`, `fish` or `powershell`, prints a completion script.")
	for _, cmd := range commands {
		p.command(cmd, kubectl)
	}
	return p.String()
}

// descendants returns the commands below parent, except hidden ones and those
// that only group other commands.
func descendants(parent *cobra.Command) []*cobra.Command {
	var found []*cobra.Command
	for _, cmd := range parent.Commands() {
		if !cmd.IsAvailableCommand() {
			continue
		}
		if cmd.Runnable() {
			found = append(found, cmd)
		}
		found = append(found, descendants(cmd)...)
	}
	return found
}

func (p *page) command(cmd *cobra.Command, kubectl *pflag.FlagSet) {
	p.heading(2, cmd.CommandPath())
	p.fenced("text", cmd.UseLine())
	for text := range strings.SplitSeq(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n") {
		if strings.HasPrefix(text, " ") || strings.Contains(text, "\n ") {
			p.fenced("text", text) // Indented help is laid out by hand.
		} else {
			p.paragraph(prose(text))
		}
	}
	if cmd.Example != "" {
		p.fenced("sh", indent.ReplaceAllString(cmd.Example, ""))
	}

	var (
		rows   [][]string
		shared []string
	)
	visit := func(flag *pflag.Flag) {
		switch theirs := kubectl.Lookup(flag.Name); {
		case flag.Hidden:
		case theirs != nil && theirs.Usage == flag.Usage:
			// List only the flag's name, since some of kubectl's defaults contain the
			// home folder and would differ between machines.
			shared = append(shared, "--"+flag.Name)
		default:
			rows = append(rows, flagRow(flag))
		}
	}
	cmd.LocalFlags().VisitAll(visit)
	cmd.InheritedFlags().VisitAll(visit)
	p.table([]string{"Flag", "Default", "Meaning"}, rows)
	if len(shared) > 0 {
		p.paragraph("As in kubectl: " + codeList(shared) + ".")
	}
}

var (
	indent        = regexp.MustCompile(`(?m)^  `)
	statedDefault = regexp.MustCompile(` \(default:? (.*)\)$`)
)

func flagRow(flag *pflag.Flag) []string {
	valueName, usage := pflag.UnquoteUsage(flag)
	name := strings.TrimSpace("--" + flag.Name + " " + valueName)
	if flag.Shorthand != "" {
		name = "-" + flag.Shorthand + ", " + name
	}
	var byDefault string
	if stated := statedDefault.FindStringSubmatch(usage); stated != nil {
		usage, byDefault = strings.TrimSuffix(usage, stated[0]), prose(stated[1])
	} else if !slices.Contains([]string{"", "[]", "false"}, flag.DefValue) {
		byDefault = code(flag.DefValue)
	}
	return []string{code(name), byDefault, prose(usage)}
}
