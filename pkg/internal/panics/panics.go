// Package panics keeps a panic in a caller's handler from ending the process.
package panics

import (
	"fmt"
	"runtime/debug"

	"github.com/go-logr/logr"
)

// Recover must be deferred directly. If the function that deferred it panics, Recover logs the
// stack and stores the panic in *err, so that the panic is retried like any other error.
func Recover(log logr.Logger, err *error) {
	value := recover()
	if value == nil {
		return
	}
	cause, ok := value.(error)
	if !ok {
		cause = fmt.Errorf("%v", value)
	}
	*err = fmt.Errorf("panicked: %w", cause)
	log.Error(*err, "Recovered from a panic", "stack", string(debug.Stack()))
}
