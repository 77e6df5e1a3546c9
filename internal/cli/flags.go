package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-k8s/berth/internal/input"
)

// plainForms holds, for each type of flag that is not free text, what turns a typed value into one that pflag reads alike.
var plainForms = map[string]func(string) (string, error){
	"bool":     plainForm(input.Bool),
	"int":      plainForm(input.Int),
	"int32":    plainForm(input.Int),
	"duration": plainForm(input.Duration),
}

func plainForm[T bool | int | time.Duration](read func(string) (T, error)) func(string) (string, error) {
	return func(text string) (string, error) {
		value, err := read(text)
		return fmt.Sprint(value), err
	}
}

// parseLeniently has a command's flags take values as people type them and as templates leave them.
func parseLeniently(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if _, typed := plainForms[flag.Value.Type()]; typed {
			flag.Value = lenientValue{flag.Value}
		}
	})
}

type lenientValue struct{ pflag.Value }

func (f lenientValue) Set(text string) error {
	plain, err := plainForms[f.Type()](text)
	if err == nil && f.Value.Set(plain) != nil {
		return errors.New("out of range")
	}
	return err
}

// noArguments explains the usual cause of a stray argument, which is "--flag true".
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments, and got %q; a switch takes its value as --flag=true", cmd.CommandPath(), args[0])
	}
	return nil
}
