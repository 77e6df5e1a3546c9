package cloud

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// action describes an AWS API action. size and refill give its token bucket;
// EC2's are from "Request throttling for the Amazon EC2 API".
type action struct {
	service string
	name    string
	size    int
	refill  rate.Limit
	mutates bool
	// own marks the calls that never use the assumed role.
	own bool
	// waits is how long AWS may hold the call open on purpose, as in a long poll.
	// It is added to the usual deadline.
	waits time.Duration
}

func read(name string) action {
	return action{service: serviceEC2, name: name, size: 100, refill: 20}.withMetrics()
}

func change(name string, size int) action {
	return action{service: serviceEC2, name: name, size: size, refill: 5, mutates: true}.withMetrics()
}

func (a action) asOwn() action {
	a.own = true
	return a
}

var (
	describeInstances      = read("DescribeInstances")
	describeSubnets        = read("DescribeSubnets")
	describeInterfaces     = read("DescribeNetworkInterfaces")
	describeSecurityGroups = read("DescribeSecurityGroups")
	getCallerIdentity      = action{service: serviceSTS, name: "GetCallerIdentity", size: 100, refill: 20, own: true}.withMetrics()
	createInterface        = change("CreateNetworkInterface", 100)
	deleteInterface        = change("DeleteNetworkInterface", 100)
	modifyInterface        = change("ModifyNetworkInterfaceAttribute", 100)
	createTags             = action{service: serviceEC2, name: "CreateTags", size: 100, refill: 10, mutates: true}.withMetrics()
	deleteTags             = change("DeleteTags", 100)
	assignAddresses        = change("AssignPrivateIpAddresses", 100)
	unassignAddresses      = change("UnassignPrivateIpAddresses", 100)
	createPermission       = change("CreateNetworkInterfacePermission", 50)
	attachInterface        = change("AttachNetworkInterface", 50)
	// AWS does not publish the trunk calls' buckets; these are its default for changes.
	associateTrunk    = change("AssociateTrunkInterface", 50).asOwn()
	disassociateTrunk = change("DisassociateTrunkInterface", 50).asOwn()
)

// jitterMargin makes each local bucket this many tokens smaller than AWS's,
// because network delays can bunch calls together.
const jitterMargin = 1

// limits holds a Client's rate limiters: the two caps, the bucket that Auto
// Scaling's actions share, and one bucket for each other action.
type limits struct {
	userCap, ownCap *rate.Limiter
	scaling         *rate.Limiter

	mu      sync.Mutex
	buckets map[string]*rate.Limiter
}

func newLimits(opts Options) *limits {
	qps := cmp.Or(opts.ScalingQPS, DefaultScalingQPS)
	return &limits{
		userCap: opts.UserCap.limiter(), ownCap: opts.InstanceCap.limiter(),
		scaling: Cap{QPS: qps, Burst: scalingBurst * qps}.limiter(), buckets: map[string]*rate.Limiter{},
	}
}

func (c Cap) limiter() *rate.Limiter {
	if c.QPS == 0 {
		return rate.NewLimiter(rate.Inf, 0)
	}
	return rate.NewLimiter(rate.Limit(c.QPS), max(c.Burst, 1))
}

func (l *limits) bucket(a action) *rate.Limiter {
	if a.service == serviceScaling {
		return l.scaling
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.buckets[a.name] == nil {
		l.buckets[a.name] = rate.NewLimiter(a.refill, a.size-jitterMargin)
	}
	return l.buckets[a.name]
}

func (l *limits) wait(ctx context.Context, a action) error {
	defer observeTokenWait(a, time.Now())
	extra := l.userCap
	if a.own {
		extra = l.ownCap
	}
	// SQS calls skip the caps, so that a Spot interruption warning does not wait
	// behind calls to EC2.
	if a.service != serviceSQS {
		if err := extra.Wait(ctx); err != nil {
			return err
		}
	}
	return l.bucket(a).Wait(ctx)
}

// emptyBucket empties an action's local bucket after a throttled call. AWS's bucket
// is shared with the whole account, and has just proved to be empty.
func (l *limits) emptyBucket(a action) {
	bucket, now := l.bucket(a), time.Now()
	if tokens := int(bucket.TokensAt(now)); tokens > 0 {
		bucket.ReserveN(now, tokens)
	}
}

// BranchHeadroom estimates how many more branch ENIs could be created now
// without waiting for a rate limit.
func (c *Client) BranchHeadroom() int {
	l := c.limits
	room := min(l.bucket(createInterface).Tokens(), l.bucket(createPermission).Tokens(), l.bucket(associateTrunk).Tokens())
	if l.capsAreBusy() {
		return 0
	}
	return int(room)
}

// capsAreBusy reports whether either Cap has less than half of its burst left.
// Caps are small by design, so counting their tokens as headroom would always
// give a low figure.
func (l *limits) capsAreBusy() bool {
	return slices.ContainsFunc([]*rate.Limiter{l.userCap, l.ownCap}, func(extra *rate.Limiter) bool {
		return extra.Limit() != rate.Inf && extra.Tokens() < float64(extra.Burst())/2
	})
}

const headroomPoll = 100 * time.Millisecond

// waitForHeadroom waits until the action's bucket is at least half full and no
// cap is busy. Background work calls it to leave tokens for urgent calls.
func (l *limits) waitForHeadroom(ctx context.Context, a action) error {
	for l.capsAreBusy() || l.bucket(a).Tokens() < float64(a.size)/2 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(headroomPoll):
		}
	}
	return nil
}
