//go:build nosandbox

package cli

import "github.com/spf13/cobra"

// sandboxCommands returns nothing in the container image's build. A controller
// that may delete nodes should not carry a simulator, or code that installs and
// runs other programs.
func sandboxCommands() []*cobra.Command { return nil }
