package cloud_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

func TestTrunkAndAddressesShowOnTheirInstance(t *testing.T) {
	run(t, cloud.Options{}, func(f *fixture) {
		instance, spec := f.instance(), f.spec()
		spec.Trunk, spec.Tracking = true, cloud.Tracking{TCPEstablished: 600}
		eni := must(f.CreateInterface(f.ctx, spec))
		made, _ := f.sim.ENI(eni.ID)
		eni.Available = true // A new one may be pending.
		equal(f, "ENI", eni, cloud.Interface{
			ID: made.ID, Subnet: f.subnet, Owner: f.sim.Account(), MAC: made.MAC, IPv4: made.PrivateIP.String(), IPv6: made.IPv6.String(),
			Groups: spec.Groups, Tags: spec.Tags, Available: true,
		})
		check(f.Permit(f.ctx, eni.ID, eni.Owner))
		attachment := must(f.Attach(f.ctx, eni.ID, instance.ID, 0, 2))
		time.Sleep(time.Minute)
		check(f.DeleteOnTermination(f.ctx, eni.ID, attachment))
		blocks := slices.Concat(must(f.Assign(f.ctx, instance.PrimaryENI, 2, false)), must(f.Assign(f.ctx, instance.PrimaryENI, 2, true)))
		check(f.Unassign(f.ctx, instance.PrimaryENI, blocks[1:3]))

		got := must(f.Instances(f.ctx, []string{instance.ID}))[instance.ID]
		trunk, _ := got.Trunk()
		equal(f, "trunk", trunk, cloud.Attached{
			ID: eni.ID, Subnet: f.subnet, Groups: spec.Groups, IsTrunk: true,
			AttachmentID: attachment, Index: 2, Settled: true, DeleteOnTermination: true, Tracking: spec.Tracking,
			Address: netip.MustParsePrefix(eni.IPv4 + "/32"),
		})
		primary, _ := got.Primary()
		equal(f, "blocks", primary.Blocks, []netip.Prefix{blocks[0], blocks[3]})
		equal(f, "masks", []int{blocks[0].Bits(), blocks[3].Bits()}, []int{32, 28})
		equal(f, "subnets", must(f.Subnets(f.ctx, []string{f.subnet, "subnet-0"})), map[string]cloud.Subnet{
			f.subnet: {ID: f.subnet, Zone: "us-west-2a", IPv4: netip.MustParsePrefix("10.0.0.0/20"), IPv6: netip.MustParsePrefix("fd00::/64")},
		})
	})
}

func TestTerminatedInstanceHasNoInterfaces(t *testing.T) {
	run(t, cloud.Options{}, func(f *fixture) {
		instance := f.instance()
		id := instance.ID
		check(f.sim.Terminate(id))
		got := must(f.Instances(f.ctx, []string{id, "i-0"}))
		equal(f, "instances", got, map[string]cloud.Instance{id: {ID: id, Type: "m5.large", Zone: "us-west-2a", Image: instance.ImageID, LaunchedAt: instance.Launched.Truncate(time.Millisecond), Account: f.sim.Account(), Gone: true, Terminated: true}})
		_, hasPrimary := got[id].Primary()
		equal(f, "has a primary ENI", hasPrimary, false)
	})
}

func TestEveryPageKeepsItsFilters(t *testing.T) {
	run(t, cloud.Options{}, func(f *fixture) {
		f.sim.Configure(func(o *awssim.Options) { o.MaxPageSize = 5 })
		otherVPC := must(f.sim.AddSubnet(awssim.Subnet{VPCID: "vpc-0123456789abcdef0", CIDR: netip.MustParsePrefix("10.1.0.0/24")})).ID
		add := func(subnet, owner, cluster string) string {
			return must(f.sim.AddENI(awssim.ENISpec{SubnetID: subnet, Tags: map[string]string{"owner": owner, "cluster": cluster}})).ID
		}
		var want, got []string
		for range 12 {
			want = append(want, add(f.subnet, "us", "prod*"))
			add(f.subnet, "them", "prod*")
			add(f.subnet, "us", "production")
			add(otherVPC, "us", "prod*")
			must(f.sim.Attach(add(f.subnet, "us", "prod*"), f.instance().ID, 1))
		}
		query := cloud.InterfaceQuery{Tag: "owner", Values: []string{"us"}, Also: map[string][]string{"cluster": {"prod*"}}, OnlyAvailable: true}
		for _, eni := range must(f.Interfaces(f.ctx, query)) {
			got = append(got, eni.ID)
		}
		equal(f, "ENIs", got, want)
		// EC2 pages through all 60 ENIs of the VPC, the instances' own among them, before it looks at tags.
		equal(f, "pages", f.sim.Count().Calls, 12)

		query.Values = nil
		equal(f, "ENIs for no values", must(f.Interfaces(f.ctx, query)), nil)

		f.sim.Inject(awssim.Fault{Drop: true, Match: func(c awssim.Call) bool { return c.Params.Has("NextToken") }})
		query.Values = []string{"us"}
		f.wantKinds(errOf(f.Interfaces(f.ctx, query)), cloud.ErrUncertain)
	})
}

func TestUrgentListingReadsLargeSubnetsSideBySide(t *testing.T) {
	run(t, cloud.Options{}, func(f *fixture) {
		f.sim.Configure(func(o *awssim.Options) { o.MaxPageSize = 5 })
		subnets := []string{f.subnet, must(f.sim.AddSubnet(awssim.Subnet{CIDR: netip.MustParsePrefix("10.1.0.0/24")})).ID}
		for i := range 40 {
			must(f.sim.AddENI(awssim.ENISpec{SubnetID: subnets[i%2], Tags: map[string]string{"owner": "us"}}))
		}
		found := must(f.Interfaces(f.ctx, cloud.InterfaceQuery{Subnets: subnets, Tag: "owner", Values: []string{"us"}, Urgent: true}))
		equal(f, "ENIs", len(found), 40)
		calls := f.sim.Calls(0)
		equal(f, "calls", len(calls), 1+4+4)
		equal(f, "the subnets' first pages were asked for together", calls[1].Time.Equal(calls[2].Time), true)
	})
}

func TestLongListsOfIDsGoInBatches(t *testing.T) {
	run(t, cloud.Options{}, func(f *fixture) {
		var instances, trunks []string
		for i := range 2*cloud.BatchSize + 1 {
			instances, trunks = append(instances, fmt.Sprintf("i-%x", i)), append(trunks, fmt.Sprintf("eni-%x", i))
		}
		for _, i := range []int{0, cloud.BatchSize - 1, cloud.BatchSize, 2 * cloud.BatchSize} {
			instances[i] = f.instance().ID
			trunks[i] = must(f.sim.AddTrunk(instances[i], "prod")).ID
			must(f.sim.AddBranch(trunks[i], "prod", 1))
		}
		equal(f, "instances", len(must(f.Instances(f.ctx, instances))), 4)
		equal(f, "branches", len(must(f.Interfaces(f.ctx, cloud.InterfaceQuery{
			Tag: awssim.TagTrunk, Values: trunks, Also: map[string][]string{awssim.TagOwner: {awssim.ControllerOwner}},
		}))), 4)
		// The ENIs are picked out here, since each batch would have EC2 page through all of them again.
		equal(f, "calls", f.sim.Count().Calls, 3+1)
	})
}

func TestRetryAfterALostReplyMakesNothingNew(t *testing.T) {
	run(t, cloud.Options{}, func(f *fixture) {
		spec, trunk := f.spec(), f.trunk()
		f.sim.Inject(awssim.Fault{After: true, Drop: true, Times: 3})
		for range 3 {
			f.wantKinds(errOf(f.CreateInterface(f.ctx, spec)), cloud.ErrUncertain)
		}
		eni := must(f.CreateInterface(f.ctx, spec))
		check(f.Permit(f.ctx, eni.ID, eni.Owner))

		f.sim.Inject(awssim.Fault{After: true, Code: "InternalError", Times: 1})
		f.wantKinds(errOf(f.Associate(f.ctx, spec.Token, trunk, eni.ID, 7)), cloud.ErrUncertain)
		association := must(f.Associate(f.ctx, spec.Token, trunk, eni.ID, 7))
		equal(f, "association", association, f.sim.Branches(trunk)[0].Association.ID)
		equal(f, "changes made", f.sim.Count().Applied, 3)

		for range 2 {
			check(f.Disassociate(f.ctx, association))
			check(f.DeleteInterface(f.ctx, eni.ID))
		}
	})
}

func TestAssignIsNeverRepeated(t *testing.T) {
	run(t, cloud.Options{}, func(f *fixture) {
		f.sim.Inject(awssim.Fault{After: true, Drop: true, Times: 1})
		f.wantKinds(errOf(f.Assign(f.ctx, f.instance().PrimaryENI, 1, false)), cloud.ErrUncertain)
		equal(f, "calls", f.sim.Count().Calls, 1)
	})
}

func TestErrorsAreTyped(t *testing.T) {
	run(t, cloud.Options{}, func(f *fixture) {
		trunk, primary := f.trunk(), f.instance().PrimaryENI
		must(f.sim.AddBranch(trunk, "prod", 1))
		f.wantKinds(errOf(f.Associate(f.ctx, "token", trunk, f.permitted(), 1)), cloud.ErrVLANInUse, cloud.ErrRefused)
		f.wantKinds(f.Permit(f.ctx, "eni-00000000000000000", f.sim.Account()), cloud.ErrNotFound)
		f.wantKinds(f.DeleteInterface(f.ctx, trunk), cloud.ErrRefused)

		spec := f.spec()
		spec.Groups = []string{"sg-00000000000000000"}
		first, second := errOf(f.CreateInterface(f.ctx, spec)), errOf(f.CreateInterface(f.ctx, spec))
		f.wantKinds(first, cloud.ErrRefused)
		equal(f, "text for the same cause", second.Error(), first.Error())

		must(f.sim.Fragment(f.subnet))
		f.wantKinds(errOf(f.Assign(f.ctx, primary, 1, true)), cloud.ErrNoPrefix, cloud.ErrRefused)
		must(f.sim.Exhaust(f.subnet, 0))
		f.wantKinds(errOf(f.CreateInterface(f.ctx, f.spec())), cloud.ErrSubnetFull, cloud.ErrRefused)

		f.sim.Inject(awssim.Fault{Code: "Unavailable", Status: http.StatusServiceUnavailable, Times: 1})
		f.wantKinds(f.DeleteInterface(f.ctx, trunk), cloud.ErrUncertain)
		f.sim.Inject(awssim.Fault{Code: "RequestExpired", Times: 1})
		f.wantKinds(f.DeleteInterface(f.ctx, trunk))
	})
}

func TestInterfaceIsNeverLeftToTheDefaultGroup(t *testing.T) {
	run(t, cloud.Options{}, func(f *fixture) {
		for _, groups := range [][]string{nil, {""}} {
			spec := f.spec()
			spec.Groups = groups
			f.wantKinds(errOf(f.CreateInterface(f.ctx, spec)), cloud.ErrRefused)
		}
		equal(f, "calls", f.sim.Count().Calls, 0)
	})
}
