package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-k8s/berth/internal/input"
)

// plainForms maps a flag's type to a function that parses a value leniently and
// rewrites it in the form that pflag accepts.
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

// parseLeniently makes a command's boolean, integer and duration flags accept
// the spellings that package input does, such as "yes" or a quoted number.
func parseLeniently(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if _, typed := plainForms[flag.Value.Type()]; typed {
			flag.Value = lenientValue{flag.Value}
		}
	})
}

// lenientValue normalises a flag's value before it passes it to pflag.
type lenientValue struct{ pflag.Value }

func (f lenientValue) Set(text string) error {
	plain, err := plainForms[f.Type()](text)
	if err == nil && f.Value.Set(plain) != nil {
		return errors.New("out of range")
	}
	return err
}

// noArguments rejects positional arguments. Its error explains the usual cause,
// which is writing "--flag true" for "--flag=true".
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments, and got %q; a switch takes its value as --flag=true", cmd.CommandPath(), args[0])
	}
	return nil
}
