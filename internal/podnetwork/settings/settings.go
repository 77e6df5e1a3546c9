// Package settings reads the ConfigMap kube-system/amazon-vpc-cni.
package settings

import (
	"time"

	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/limits"
)

// Settings is what the ConfigMap says. Treat it as read-only: copies share their maps.
type Settings struct {
	BranchCooldown time.Duration
	Warm           ledger.Warm
	WindowsIPAM    bool
	Prefixes       bool
	// Follow means that running pods are updated when their policies change.
	Follow bool
	// PodTags means that each branch is tagged with its pod's namespace and name.
	PodTags bool

	// Windows targets by key, as written.
	targets map[string]int
	// Overrides by instance type.
	branchLimits, addressLimits map[string]int
}

// Defaults returns the settings of an empty ConfigMap.
func Defaults(branchCooldown time.Duration) Settings {
	return Settings{
		BranchCooldown: branchCooldown,
		Follow:         true,
		Warm:           ledger.Warm{Enabled: true, Target: 3, Expiry: 10 * time.Minute},
	}
}

// BranchLimit returns how many branches an instance type takes, if that is known.
func (s Settings) BranchLimit(instanceType string) (int, bool) {
	if n, ok := s.branchLimits[instanceType]; ok {
		return n, true
	}
	known, ok := limits.Lookup(instanceType)
	return known.Branches, ok
}

// AddressLimit returns how many secondary addresses or prefixes fit an instance type's ENI, if that is known.
func (s Settings) AddressLimit(instanceType string) (int, bool) {
	if n, ok := s.addressLimits[instanceType]; ok {
		return n, true
	}
	known, ok := limits.Lookup(instanceType)
	return max(0, known.IPv4PerInterface-1), ok
}

// WindowsTargets sizes a Windows node's pool by upstream's rules.
func (s Settings) WindowsTargets(instanceType string) ledger.Targets {
	// A type that is not in the table is newer than the table, and so is assumed to be Nitro.
	known, listed := limits.Lookup(instanceType)
	prefixes := s.Prefixes && (known.Nitro || !listed)
	defaults := ledger.Targets{Prefixes: prefixes, Warm: 3, Minimum: 3}
	if prefixes {
		defaults.Warm = 1
	}

	warm, warmSet := s.target(warmIPKey)
	minimum, _ := s.target(minimumIPKey)
	warmPrefixes, _ := s.target(warmPrefixKey)
	switch {
	case !prefixes && warmSet && warm == 0:
		warm = 1
	case prefixes && warm <= 0 && minimum <= 0 && warmPrefixes > 0:
		return ledger.Targets{Prefixes: true, WarmPrefixes: warmPrefixes}
	case warm == 0 && minimum == 0:
		return defaults
	}
	if warm < 0 || prefixes && warm == 0 {
		warm = defaults.Warm
	}
	if minimum < 0 || prefixes && minimum == 0 {
		minimum = defaults.Minimum
	}
	return ledger.Targets{Prefixes: prefixes, Warm: warm, Minimum: minimum}
}

// target reads a Windows target. The key without "windows-" wins if both are set, as it does upstream.
func (s Settings) target(key string) (int, bool) {
	if n, ok := s.targets[key]; ok {
		return n, true
	}
	n, ok := s.targets[windowsPrefix+key]
	return n, ok
}
