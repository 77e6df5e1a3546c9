// Package sleep is time.Sleep for code that must stop when its context ends.
package sleep

import (
	"context"
	"time"
)

// For waits for d and returns nil. If ctx ends first, it returns the context's cause at once.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
