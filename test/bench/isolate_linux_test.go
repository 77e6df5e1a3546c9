package main

import (
	"net"
	"testing"
)

func TestOnlyANewNamespaceWithLoopbackAloneCountsAsIsolated(t *testing.T) {
	loopback := net.Interface{Name: "lo", Flags: net.FlagUp | net.FlagLoopback}
	for name, tc := range map[string]struct {
		outer    string
		other    net.Interface
		isolated bool
	}{
		"another interface that is down": {outer: "net:[1]", other: net.Interface{Name: "sit0"}, isolated: true},
		"another interface that is up":   {outer: "net:[1]", other: net.Interface{Name: "eth0", Flags: net.FlagUp}},
		"the namespace it began in":      {outer: "net:[2]"},
		"never executed again":           {},
	} {
		if err := validateIsolation(tc.outer, "net:[2]", []net.Interface{loopback, tc.other}); (err == nil) != tc.isolated {
			t.Errorf("%s: got %v, want isolated = %t", name, err, tc.isolated)
		}
	}
}
