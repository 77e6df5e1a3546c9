package invariants

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"time"
)

const (
	branchAnnotation  = "vpc.amazonaws.com/pod-eni"
	addressAnnotation = "vpc.amazonaws.com/PrivateIPv4Address"

	maxVLAN = 120
)

// A claim is one resource that a pod's annotation names: a branch ENI or, if
// branch is nil, a Windows address.
type claim struct {
	branch  *branch
	address netip.Prefix
	// The annotation was written at some time between notBefore and seen.
	notBefore, seen time.Time
	// used is false if the pod may have ended before it was annotated.
	used bool
}

type branch struct {
	ENI         string `json:"eniId"`
	MAC         string `json:"ifAddress"`
	VLAN        int    `json:"vlanId"`
	IPv4        string `json:"privateIp"`
	IPv6        string `json:"ipv6Addr"`
	SubnetCIDR  string `json:"subnetCidr"`
	Association string `json:"associationID"`
}

func (c claim) windows() bool { return c.branch == nil }

func (c claim) String() string {
	if c.windows() {
		return "address " + c.address.Addr().String()
	}
	return c.branch.ENI
}

// parseBranches returns a claim for each ENI in a pod-eni annotation. The
// claims copy their timing from when.
func parseBranches(value string, when claim) ([]claim, error) {
	var branches []branch
	if err := json.Unmarshal([]byte(value), &branches); err != nil {
		return nil, err
	}
	if len(branches) == 0 {
		return nil, errors.New("it names no ENI")
	}
	var claims []claim
	named := map[string]bool{}
	for _, b := range branches {
		if b.VLAN < 1 || b.VLAN > maxVLAN {
			return nil, fmt.Errorf("VLAN %d is not from 1 to %d", b.VLAN, maxVLAN)
		}
		if named[b.ENI] {
			return nil, fmt.Errorf("it names %s twice", b.ENI)
		}
		named[b.ENI], when.branch = true, &b
		claims = append(claims, when)
	}
	return claims, nil
}

func parseAddress(value string, when claim) ([]claim, error) {
	var err error
	if when.address, err = netip.ParsePrefix(value); err != nil {
		return nil, err
	}
	return []claim{when}, nil
}
