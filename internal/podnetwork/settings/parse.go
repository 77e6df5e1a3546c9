package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-k8s/berth/internal/input"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// These are followed by an instance type to make a key, as in branch-eni-limit.m5.large.
const (
	BranchLimitPrefix  = "branch-eni-limit."
	AddressLimitPrefix = "windows-ip-limit."
)

// FollowKey is the key of Settings.Follow.
const FollowKey = "follow-security-group-policies"

const (
	podTagsKey    = "branch-eni-pod-tags"
	cooldownKey   = "branch-eni-cooldown"
	warmKey       = "enable-warm-branch-enis"
	warmTargetKey = "warm-branch-eni-target"
	warmExpiryKey = "warm-branch-eni-expiry"

	ipamKey       = "enable-windows-ipam"
	prefixesKey   = "enable-windows-prefix-delegation"
	windowsPrefix = "windows-"
	warmIPKey     = "warm-ip-target"
	minimumIPKey  = "minimum-ip-target"
	warmPrefixKey = "warm-prefix-target"

	// minCooldown gives kube-proxy the time to drop its rules for the old pod.
	minCooldown  = 30 * time.Second
	maxDuration  = 24 * time.Hour
	maxAddresses = 10000
)

// Parse reads the ConfigMap's data. For an invalid value it keeps the setting from last, and returns a message. It
// ignores unknown keys, which belong to the CNI, unless they look like a misspelling of Berth's.
func Parse(data map[string]string, last Settings) (Settings, []string) {
	p := newParser(data)
	// Removing the cool-down keeps the present one, as it does upstream.
	s := Defaults(last.BranchCooldown)
	if set(p, cooldownKey, &s.BranchCooldown, last.BranchCooldown, duration(0)) && s.BranchCooldown < minCooldown {
		p.problems = append(p.problems, fmt.Sprintf("%s: %s is below the floor; %s is used", cooldownKey, s.BranchCooldown, minCooldown))
		s.BranchCooldown = minCooldown
	}
	set(p, warmKey, &s.Warm.Enabled, last.Warm.Enabled, input.Bool)
	set(p, warmTargetKey, &s.Warm.Target, last.Warm.Target, integer(0, ledger.MaxWarmTarget))
	set(p, warmExpiryKey, &s.Warm.Expiry, last.Warm.Expiry, duration(time.Second))
	// This key defaults to true, so anyone who sets it wants false. An invalid value therefore counts as false. Keeping
	// the last good value would turn it into true at the next restart.
	setOr(p, FollowKey, &s.Follow, false, "it counts as false", input.Bool)
	set(p, podTagsKey, &s.PodTags, last.PodTags, input.Bool)
	set(p, ipamKey, &s.WindowsIPAM, last.WindowsIPAM, input.Bool)
	set(p, prefixesKey, &s.Prefixes, last.Prefixes, input.Bool)

	s.targets = p.table(last.targets, integer(-maxAddresses, maxAddresses), func(key string) (string, bool) {
		return key, slices.Contains([]string{warmIPKey, minimumIPKey, warmPrefixKey}, strings.TrimPrefix(key, windowsPrefix))
	})
	s.branchLimits = p.table(last.branchLimits, integer(0, vpc.MaxVLAN), after(BranchLimitPrefix))
	s.addressLimits = p.table(last.addressLimits, integer(0, maxAddresses), after(AddressLimitPrefix))
	for _, key := range slices.Sorted(maps.Keys(p.values)) {
		if !p.asked[key] && looksLikeOurs(key) {
			p.problems = append(p.problems, key+": there is no such setting; check its spelling")
		}
	}
	return s, p.problems
}

// looksLikeOurs reports whether an unknown key is probably a misspelling of one of Berth's, rather than one of the
// CNI's.
func looksLikeOurs(key string) bool {
	key = strings.ReplaceAll(key, "_", "-")
	parts := []string{"branch-eni", "windows", "ip-target", "prefix-target", "follow", "security-group", "pod-tag"}
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(key, part) })
}

type parser struct {
	// values holds the distinct values of each key, whatever its case.
	values   map[string][]string
	asked    map[string]bool
	problems []string
}

func newParser(data map[string]string) *parser {
	p := &parser{values: map[string][]string{}, asked: map[string]bool{}}
	for key, value := range data {
		key = strings.ToLower(key)
		if value = input.Clean(value); !slices.Contains(p.values[key], value) {
			p.values[key] = append(p.values[key], value)
		}
	}
	return p
}

// set stores the key's value in dst, or last if the value is bad, and reports whether there was a good one.
func set[T any](p *parser, key string, dst *T, last T, parse func(string) (T, error)) bool {
	return setOr(p, key, dst, last, "the last good setting stays", parse)
}

// setOr is like set, but stores fallback if the value is invalid. outcome describes the fallback, and ends the
// problem's message.
func setOr[T any](p *parser, key string, dst *T, fallback T, outcome string, parse func(string) (T, error)) bool {
	p.asked[key] = true
	values := p.values[key]
	if len(values) == 0 {
		return false
	}
	value, err := parse(values[0])
	switch {
	case len(values) > 1:
		p.problems = append(p.problems, key+": given twice, in different letter case, with different values; "+outcome)
	case err != nil:
		p.problems = append(p.problems, fmt.Sprintf("%s: %.40q is %v; %s", key, values[0], err, outcome))
	default:
		*dst = value
		return true
	}
	*dst = fallback
	return false
}

// table reads a family of keys into a map. name returns a key's name in the map, or false if the key is not in the
// family.
func (p *parser) table(last map[string]int, parse func(string) (int, error), name func(key string) (string, bool)) map[string]int {
	table := map[string]int{}
	for _, key := range slices.Sorted(maps.Keys(p.values)) {
		if entry, ok := name(key); ok {
			value, had := last[entry]
			if set(p, key, &value, value, parse) || had {
				table[entry] = value
			}
		}
	}
	return table
}

func after(prefix string) func(string) (string, bool) {
	return func(key string) (string, bool) {
		rest, found := strings.CutPrefix(key, prefix)
		return rest, found && rest != ""
	}
}

func integer(low, high int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := input.Int(text)
		if err != nil || n < low || n > high {
			return 0, fmt.Errorf("not a whole number from %d to %d", max(low, 0), high)
		}
		return n, nil
	}
}

func duration(low time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := input.Duration(text)
		if err != nil || d < low || d > maxDuration {
			return 0, fmt.Errorf("not a number of seconds or a duration such as 2m, from %s to %s", low, maxDuration)
		}
		return d, nil
	}
}
