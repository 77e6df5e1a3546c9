package awssim

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

const (
	prefixBits = 28
	prefixSize = 16
	// AWS keeps a subnet's first four addresses, and its last.
	reservedAtStart = 4
)

// addressPool tracks which addresses of one subnet are in use. It hands out the
// lowest free address, so a freed address is reused at once, which is the
// hardest case for a client.
type addressPool struct {
	base     uint32
	taken    []bool
	free     int
	lowest   int // no address below it is free
	lastIPv6 netip.Addr
}

func newAddressPool(n *Subnet) *addressPool {
	size := 1 << (32 - n.CIDR.Bits())
	p := &addressPool{base: toNumber(n.CIDR.Addr()), taken: make([]bool, size), free: size, lastIPv6: n.IPv6CIDR.Addr()}
	p.mark(0, reservedAtStart, true)
	p.mark(size-1, 1, true)
	for range reservedAtStart - 1 {
		p.lastIPv6 = p.lastIPv6.Next()
	}
	return p
}

func toNumber(a netip.Addr) uint32 { return binary.BigEndian.Uint32(a.AsSlice()) }

func (p *addressPool) address(offset int) netip.Addr {
	var b [4]byte
	binary.BigEndian.PutUint32(b[:], p.base+uint32(offset))
	return netip.AddrFrom4(b)
}

func (p *addressPool) mark(offset, n int, taken bool) {
	for i := range n {
		p.taken[offset+i] = taken
	}
	if taken {
		p.free -= n
	} else {
		p.free += n
		p.lowest = min(p.lowest, offset)
	}
}

// take allocates the given numbers of addresses and /28 prefixes. If it cannot
// allocate all of them, it allocates none.
func (p *addressPool) take(addresses, prefixes int) ([]netip.Addr, []netip.Prefix, error) {
	if p.free < addresses {
		return nil, nil, errSubnetFull
	}
	blocks := p.freeBlocks(prefixes)
	if len(blocks) < prefixes {
		if p.free < prefixes*prefixSize {
			return nil, nil, errSubnetFull
		}
		return nil, nil, errFragmented
	}
	if p.free < addresses+prefixes*prefixSize {
		return nil, nil, errSubnetFull
	}
	var cidrs []netip.Prefix
	for _, offset := range blocks {
		p.mark(offset, prefixSize, true)
		cidrs = append(cidrs, netip.PrefixFrom(p.address(offset), prefixBits))
	}
	var addrs []netip.Addr
	for range addresses {
		p.lowest += slices.Index(p.taken[p.lowest:], false)
		p.mark(p.lowest, 1, true)
		addrs = append(addrs, p.address(p.lowest))
	}
	return addrs, cidrs, nil
}

var (
	errSubnetFull = apiError("InsufficientFreeAddressesInSubnet", "The specified subnet does not have enough free addresses to satisfy the request.")
	errFragmented = apiError("InsufficientCidrBlocks", "The specified subnet does not have enough free cidr blocks to satisfy the request.")
)

// freeBlocks returns the offsets of up to n wholly free, aligned /28s.
func (p *addressPool) freeBlocks(n int) []int {
	var blocks []int
	for offset := p.lowest &^ (prefixSize - 1); offset < len(p.taken) && len(blocks) < n; offset += prefixSize {
		if !slices.Contains(p.taken[offset:offset+prefixSize], true) {
			blocks = append(blocks, offset)
		}
	}
	return blocks
}

func (p *addressPool) release(addrs []netip.Addr, prefixes []netip.Prefix) {
	for _, a := range addrs {
		p.mark(int(toNumber(a)-p.base), 1, false)
	}
	for _, prefix := range prefixes {
		p.mark(int(toNumber(prefix.Addr())-p.base), prefixSize, false)
	}
}

func (p *addressPool) nextIPv6() netip.Addr {
	p.lastIPv6 = p.lastIPv6.Next()
	return p.lastIPv6
}
