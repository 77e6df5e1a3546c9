// Package logging chooses where the libraries report failures when the caller has set no logger.
package logging

import (
	"context"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// OrDefault returns log if it is set. Otherwise it returns the logger in ctx or, if there is
// none, klog's, which writes to standard error. controller-runtime's global logger is not the
// default because it prints nothing until the program calls SetLogger.
func OrDefault(ctx context.Context, log logr.Logger) logr.Logger {
	if log.IsZero() {
		return klog.FromContext(ctx)
	}
	return log
}
