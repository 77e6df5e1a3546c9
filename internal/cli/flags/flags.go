// Package flags holds the flags of berth controller, and the rules by which every command reads its flags. It is
// separate from package cli so that berth status and berth doctor can read the arguments of an installed controller.
package flags

import (
	"errors"
	"fmt"
	"strings"
	"time"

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

// MakeLenient makes the boolean, integer and duration flags accept
// the spellings that package input does, such as "yes" or a quoted number.
func MakeLenient(f *pflag.FlagSet) {
	f.VisitAll(func(flag *pflag.Flag) {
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

// ParseKnown sets the flags in f from the arguments of a container. It skips flags that f lacks, and values that it cannot read.
func ParseKnown(f *pflag.FlagSet, args []string) {
	f.ParseErrorsAllowlist.UnknownFlags, f.Usage = true, func() {}
	MakeLenient(f)
	// After a syntax error, such as a last flag that has no value, the flags before it still count.
	_ = f.ParseAll(WithDoubleDashes(f, args), func(flag *pflag.Flag, value string) error {
		_ = flag.Value.Set(value) // The flag keeps its default.
		return nil
	})
}

// WithDoubleDashes rewrites -name as --name for the flags in f, because upstream's flag parser accepts both.
func WithDoubleDashes(f *pflag.FlagSet, args []string) []string {
	out := make([]string, len(args))
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if name, dashed := strings.CutPrefix(name, "-"); dashed && f.Lookup(name) != nil {
			arg = "-" + arg
		}
		out[i] = arg
	}
	return out
}
