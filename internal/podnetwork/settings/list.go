package settings

import (
	"maps"
	"slices"
	"strconv"
	"time"
)

// DefaultBranchCooldown applies if neither a flag nor the ConfigMap sets one.
const DefaultBranchCooldown = time.Minute

// Entry is a key of the ConfigMap, and the value that is in effect for it.
type Entry struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// List returns the settings in effect, defaults included, as the ConfigMap would have them.
// Those that only Windows IPAM reads are left out while it is off.
func (s Settings) List() []Entry {
	entries := []Entry{
		{FollowKey, strconv.FormatBool(s.Follow)},
		{cooldownKey, s.BranchCooldown.String()},
		{podTagsKey, strconv.FormatBool(s.PodTags)},
		{warmKey, strconv.FormatBool(s.Warm.Enabled)},
		{warmTargetKey, strconv.Itoa(s.Warm.Target)},
		{warmExpiryKey, s.Warm.Expiry.String()},
	}
	entries = append(entries, listLimits(BranchLimitPrefix, s.branchLimits)...)
	entries = append(entries, Entry{ipamKey, strconv.FormatBool(s.WindowsIPAM)})
	if !s.WindowsIPAM {
		return entries
	}
	// An unknown instance type counts as Nitro, so "" gives the targets of a Nitro instance.
	targets := s.WindowsTargets("")
	entries = append(entries,
		Entry{prefixesKey, strconv.FormatBool(s.Prefixes)},
		Entry{windowsPrefix + warmIPKey, strconv.Itoa(targets.Warm)},
		Entry{windowsPrefix + minimumIPKey, strconv.Itoa(targets.Minimum)},
		Entry{windowsPrefix + warmPrefixKey, strconv.Itoa(targets.WarmPrefixes)})
	return append(entries, listLimits(AddressLimitPrefix, s.addressLimits)...)
}

func listLimits(prefix string, limits map[string]int) (entries []Entry) {
	for _, instanceType := range slices.Sorted(maps.Keys(limits)) {
		entries = append(entries, Entry{prefix + instanceType, strconv.Itoa(limits[instanceType])})
	}
	return entries
}
