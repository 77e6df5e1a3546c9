package awssim

import (
	"maps"
	"net/netip"
	"slices"
	"time"
)

// Interface types.
const (
	TypeInterface = "interface"
	TypeTrunk     = "trunk"
	TypeBranch    = "branch"
)

// Interface statuses.
const (
	StatusAvailable = "available"
	StatusInUse     = "in-use"
)

// Subnet is a VPC subnet.
type Subnet struct {
	ID, VPCID, Zone string
	CIDR            netip.Prefix
	// IPv6CIDR, if set, makes the subnet dual-stack.
	IPv6CIDR netip.Prefix
	// AssignIPv6 gives an IPv6 address to each new interface that does not say whether it wants one.
	AssignIPv6 bool
	Tags       map[string]string
}

// Group is a security group.
type Group struct {
	ID, VPCID, Name string
	Tags            map[string]string
}

// Instance is an EC2 instance. A terminated one has no subnet, address or interface.
type Instance struct {
	ID, Type, ImageID     string
	VPCID, SubnetID, Zone string
	Windows, Spot         bool
	PrivateIP             netip.Addr
	PrimaryENI            string
	Tags                  map[string]string
	Launched              time.Time
	// An instance with none of these four is running.
	Pending, Stopped, ShuttingDown, Terminated bool
	// InterruptedAt is the deadline of the instance's interruption warning, if it has had one.
	InterruptedAt time.Time
	Events        []ScheduledEvent
	// Impaired says since when each failed status check has been failing.
	Impaired map[StatusCheck]time.Time
}

// ENI is an elastic network interface.
type ENI struct {
	ID, VPCID, SubnetID, Zone string
	// Type is TypeBranch for as long as the interface is associated with a trunk.
	Type         string
	Description  string
	MAC          string
	PrivateIP    netip.Addr
	SecondaryIPs []netip.Addr
	Prefixes     []netip.Prefix
	IPv6         netip.Addr
	Groups       []string
	Tags         map[string]string
	Tracking     ConnectionTracking
	Attachment   *Attachment
	Association  *Association
	// AttachPermission is the account that holds the INSTANCE-ATTACH permission, if any.
	AttachPermission string
	// ViaAPI is true if an API call created the interface, and false if a Go
	// method or an instance's launch did.
	ViaAPI  bool
	Created time.Time

	createdType string
}

// Attachment joins an interface to an instance.
type Attachment struct {
	ID, InstanceID      string
	Card, DeviceIndex   int
	DeleteOnTermination bool
	// The attachment is "attaching" from Started until Ready.
	Started, Ready time.Time
}

// Association joins a branch to a trunk.
type Association struct {
	ID, TrunkID string
	// InstanceID is where the trunk is attached.
	InstanceID string
	VLAN       int
}

// ConnectionTracking holds an interface's idle timeouts in seconds. Zero means not set.
type ConnectionTracking struct {
	TCPEstablished, UDPStream, UDP int
}

// Status returns StatusInUse for an attached or associated interface, else StatusAvailable.
func (e *ENI) Status() string {
	if e.Attachment != nil || e.Association != nil {
		return StatusInUse
	}
	return StatusAvailable
}

// IsPrimary reports whether the interface is an instance's first.
func (e *ENI) IsPrimary() bool {
	return e.Attachment != nil && e.Attachment.Card == 0 && e.Attachment.DeviceIndex == 0
}

// slots returns how much of the instance type's limit of addresses per
// interface is in use. A prefix counts as one address.
func (e *ENI) slots() int { return 1 + len(e.SecondaryIPs) + len(e.Prefixes) }

func (e *ENI) clone() *ENI {
	c := *e
	c.SecondaryIPs = slices.Clone(e.SecondaryIPs)
	c.Prefixes = slices.Clone(e.Prefixes)
	c.Groups = slices.Clone(e.Groups)
	c.Tags = copyTags(e.Tags)
	if e.Attachment != nil {
		c.Attachment = new(*e.Attachment)
	}
	if e.Association != nil {
		c.Association = new(*e.Association)
	}
	return &c
}

func (i *Instance) clone() *Instance {
	c := *i
	c.Tags, c.Events, c.Impaired = copyTags(i.Tags), slices.Clone(i.Events), maps.Clone(i.Impaired)
	return &c
}

func (n *Subnet) clone() *Subnet {
	c := *n
	c.Tags = copyTags(n.Tags)
	return &c
}

func (g *Group) clone() *Group {
	c := *g
	c.Tags = copyTags(g.Tags)
	return &c
}

// copyTags never returns nil, so the copy can be written to.
func copyTags(tags map[string]string) map[string]string {
	c := make(map[string]string, len(tags))
	maps.Copy(c, tags)
	return c
}
