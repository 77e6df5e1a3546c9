package asg_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/berth-k8s/berth/internal/replacement/provider"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

// These tests are about the ways in which a group launches.

func TestALackOfCapacityIsTriedAgainAndHoldsNothingMeanwhile(t *testing.T) {
	for name, settings := range map[string][]setting{"": nil, "killed after every call": {forgetful, keepsDesired, stale}} {
		t.Run(name, func(t *testing.T) {
			inAccount(t, func(a *account) {
				release := a.sim.LackCapacity(awssim.Shortage{Zone: zoneA})
				short := a.replace(0, consent)
				short.endless = true
				a.until(func() bool { return short.hasWaitedFor("InsufficientInstanceCapacity") || short.finished })
				equal(a.t, "suspended processes", a.group().Suspended, nil)
				other := a.replace(1, consent)
				a.until(func() bool { return other.finished })
				a.idle(time.Second)
				release()
				a.conclude(outcome{})
				short.wantSuccess()
				short.wantNotes()
				other.wantSuccess()
			}, append(settings, full)...)
		})
	}
}

func TestTryingALaunchAgainSurvivesAMishapAtEveryStep(t *testing.T) {
	everyMishap(t, func(t *testing.T, m mishap, at int) (steps []step) {
		inAccount(t, func(a *account) {
			a.after("LaunchInstances", a.sim.LackCapacity(awssim.Shortage{}))
			a.mishap, a.at = m, at
			k := a.replace(0, plain)
			a.until(func() bool { return k.launched || k.finished })
			steps = a.steps
			if a.conclude(outcome{}); m != cancels {
				k.wantSuccess()
			}
		})
		return steps
	})
}

func TestADeniedLaunchFallsBackToDesiredCapacity(t *testing.T) {
	for name, denial := range map[string]awssim.LaunchDenial{"the call": awssim.DenyCall, "each instance type": awssim.DenyEachType} {
		t.Run(name, func(t *testing.T) {
			inAccount(t, func(a *account) {
				a.sim.Configure(func(o *awssim.Options) { o.LaunchDenial = denial })
				a.sim.Deny("controller", "iam:PassRole")
				k := a.replace(0, consent)
				a.conclude(outcome{})
				k.wantSuccess()
				k.wantNotes("denied for want of iam:PassRole")
				equal(a.t, "warnings", k.warnings, k.notes)
				equal(a.t, "calls of LaunchInstances", a.sim.Count("LaunchInstances").Calls, 1)
			}, full, stale)
		})
	}
}

func TestAGroupThatChoosesTheZone(t *testing.T) {
	t.Run("has its instance used wherever it is", func(t *testing.T) {
		inAccount(t, func(a *account) {
			a.anyZone = true
			k := a.replace(1, plain)
			a.conclude(outcome{suspended: []string{awssim.ProcessRebalance}})
			k.wantSuccess()
			equal(a.t, "the new machine's zone", k.new.Zone, zoneA)
			k.wantNotes("until the zones are even")

			// The next instance goes to the emptier zone.
			a.replace(0, plain)
			a.conclude(outcome{})
		}, mixed(50))
	})
	t.Run("is put back if the pods cannot run there", func(t *testing.T) {
		inAccount(t, func(a *account) {
			a.anyZone = true
			k := a.replace(1, consent).cancelWhenReady()
			a.conclude(outcome{})
			k.wantFailure("cancelled")
			k.wantNotes()
		}, mixed(50), full)
	})
	t.Run("may be replacing another instance too", func(t *testing.T) {
		inAccount(t, func(a *account) {
			a.after("SetDesiredCapacity", func() { check(a.sim.ShutDown(a.nodes[3].ID, awssim.CauseOutside)) })
			k := a.replace(0, plain)
			a.conclude(outcome{strays: 1})
			k.wantSuccess()
			k.wantNotes()
		}, mixed(50))
	})
}

func TestAGroupKeepsItsTerminateProcessWhileAnInstanceIsAwaited(t *testing.T) {
	unsupported := func(a *account) {
		a.sim.Inject(awssim.Fault{Action: "LaunchInstances", Code: "UnsupportedOperation", Status: http.StatusBadRequest})
	}
	for name, set := range map[string]setting{"of both markets": mixed(50), "that refuses LaunchInstances": unsupported} {
		t.Run(name, func(t *testing.T) {
			inAccount(t, func(a *account) {
				k := a.replace(0, plain)
				a.until(func() bool { return k.hasWaitedFor("do not have sufficient") })
				equal(a.t, "suspended processes", a.group().Suspended, []string{awssim.ProcessRebalance})
				a.conclude(outcome{})
			}, set, noCapacity)
		})
	}
}

// rebalancing gives the group Spot instances, as the nodes from 4 on, and instances that take a while to start.
func rebalancing(a *account) {
	mixed(100)(a)
	a.edit(func(g *awssim.ScalingGroup) { g.CapacityRebalance = true })
	a.grow(0, 1)
	a.grow(1, 1)
	timing := awssim.DefaultTiming()
	timing.Pending = 40 * time.Second
	a.sim.Configure(func(o *awssim.Options) { o.Timing = &timing })
}

func TestCapacityRebalancingDoesNotMisleadBerthAboutSizes(t *testing.T) {
	// The node is of the zone where the group launches next, so that the zones stay even.
	atRisk := func(a *account, node int) {
		check(a.sim.RecommendRebalance(a.nodes[node].ID))
		time.Sleep(time.Second)
	}
	for name, begin := range map[string]func(*account) *task{
		"before the launch": func(a *account) *task { atRisk(a, 4); return a.replace(0, consent) },
		"during the launch": func(a *account) *task {
			a.after("LaunchInstances", func() { atRisk(a, 5) })
			return a.replace(0, consent)
		},
		"at the termination": func(a *account) *task { return a.replace(0, consent).once(func() { atRisk(a, 5) }) },
	} {
		for how, settings := range map[string][]setting{"": {rebalancing}, ", at MaxSize, by a launch that leaves the size": {rebalancing, full, keepsDesired}} {
			t.Run(name+how, func(t *testing.T) {
				inAccount(t, func(a *account) {
					maxSize, k := a.group().MaxSize, begin(a)
					a.wantSize(6, maxSize)
					k.wantSuccess()
					k.wantNotes()
					equal(a.t, "launches, one of them the group's", len(a.took(awssim.StepLaunched)), 2)
				}, settings...)
			})
		}
	}
}

func TestAScaleInDuringTheLaunchIsNotUndoneInAGroupThatRebalances(t *testing.T) {
	inAccount(t, func(a *account) {
		var set int
		a.after("LaunchInstances", func() { check(a.sim.Terminate(a.nodes[3].ID)); set = a.group().Desired })
		maxSize, k := a.group().MaxSize, a.replace(0, consent)
		a.finish()
		a.wantSize(set, maxSize)
		k.wantSuccess()
		for _, call := range a.sim.Calls(0) {
			equal(a.t, "a call that sets desired capacity", call.Action == "SetDesiredCapacity", false)
		}
	}, rebalancing)
}

func warmPool(pool awssim.Pool) setting {
	return editing(func(g *awssim.ScalingGroup) { g.WarmPool, g.Pool = true, pool })
}

func TestAnOutdatedWarmPoolBlocksAReplacementForDrift(t *testing.T) {
	forDrift := provider.InspectRequest{RejectDrift: true}
	inAccount(t, func(a *account) {
		equal(a.t, "with a current pool", reasons(a.inspect(forDrift, 0)), "ok")
		must(a.sim.AddTemplateVersion(a.group().Template.ID, awssim.TemplateVersion{}))
		equal(a.t, "for another reason", reasons(a.inspect(provider.InspectRequest{}, 0)), "ok")
		pooled, found := a.group().Warmed[0].InstanceID, a.inspect(forDrift, 0)
		if reasons(found) != "WarmPoolOutdated" || !strings.Contains(found[0].Refusals[0].Message, "terminate "+pooled) {
			a.t.Fatalf("got %v, want to be told to terminate %s", found, pooled)
		}

		check(a.sim.ShutDown(pooled, awssim.CauseOutside))
		time.Sleep(time.Minute)
		equal(a.t, "after that remedy", reasons(a.inspect(forDrift, 0)), "ok")
		k := a.replace(0, plain)
		a.finish()
		equal(a.t, "the new instance's drift", must(a.asg.Drift(a.t.Context(), k.new)), "")
	}, warmPool(awssim.Pool{MinSize: 1}))
}

func TestAWarmPoolThatWouldKeepTheOldInstanceBlocksEveryReplacement(t *testing.T) {
	inAccount(t, func(a *account) {
		kept := provider.InspectRequest{Nodes: []provider.InspectedNode{{Node: nodeOf(a.nodes[1]), Reuses: true}}}
		equal(a.t, "with a kept node and without", reasons(a.inspect(kept, 0)), "WarmPoolReuse WarmPoolReuse")
		equal(a.t, "for drift", reasons(a.inspect(provider.InspectRequest{RejectDrift: true}, 0)), "WarmPoolReuse")
		equal(a.t, "retiring", reasons(a.inspect(provider.InspectRequest{Shrinks: true}, 0)), "ok")
	}, warmPool(awssim.Pool{MinSize: 1, ReuseOnScaleIn: true}))
}

func TestAPooledInstancesImageCountsIfOnlyTheOldOnesImageHasDrifted(t *testing.T) {
	const parameter = "/images/node"
	forDrift := provider.InspectRequest{RejectDrift: true}
	// Node 0 has an earlier template, and node 4 only an earlier image, as the pool has.
	for node, want := range map[int]string{0: "ok", 4: "WarmPoolOutdated"} {
		inAccount(t, func(a *account) {
			a.sim.SetParameter(parameter, "ami-00000000000000001")
			must(a.sim.AddTemplateVersion(a.group().Template.ID, awssim.TemplateVersion{ImageID: "resolve:ssm:" + parameter}))
			a.grow(0, 1)
			warmPool(awssim.Pool{MinSize: 1})(a)
			time.Sleep(time.Minute)
			equal(a.t, "before the new image", reasons(a.inspect(forDrift, node)), "ok")
			a.sim.SetParameter(parameter, "ami-00000000000000002")
			equal(a.t, "refusals", reasons(a.inspect(forDrift, node)), want)

			k, drift := a.replace(node, plain), ""
			k.once(func() { drift = must(a.asg.Drift(a.t.Context(), k.new)) })
			a.finish()
			equal(a.t, "whether the new instance is born drifted", strings.Contains(drift, "ami-00000000000000001"), want != "ok")
		})
	}
}

func TestAnInstanceThatGoesBackToTheWarmPoolHasEnded(t *testing.T) {
	reusing := warmPool(awssim.Pool{MaxPrepared: 8, ReuseOnScaleIn: true})
	for name, set := range map[string]setting{
		"stopped":       func(*account) {},
		"left running":  rewriting(">stopped<", ">running<"),
		"reply is lost": func(a *account) { a.sim.Inject(awssim.Fault{Action: terminate, After: true, Drop: true, Times: 1}) },
	} {
		t.Run(name, func(t *testing.T) {
			inAccount(t, func(a *account) {
				first, second := a.replace(0, plain), a.replace(1, plain)
				a.wantSize(4, 10)
				for _, k := range []*task{first, second} {
					k.wantSuccess()
					k.wantNotes()
				}
				instance, _ := a.sim.Instance(idOf(second.old))
				equal(a.t, "the old instance was stopped, and not terminated", instance.Stopped, true)
			}, reusing, set)
		})
	}
}

func TestAnInstanceThatLeavesTheWarmPoolAgainAtOnceNeedsAPerson(t *testing.T) {
	inAccount(t, func(a *account) {
		k := a.replace(0, plain)
		a.until(k.succeeded)
		time.Sleep(time.Second)
		a.edit(func(g *awssim.ScalingGroup) { g.Desired = 10 })
		time.Sleep(time.Second)
		a.until(func() bool { return k.finished || k.hasWaitedFor("out of its warm pool again") })
		equal(a.t, "it needs a person", must(a.asg.Observe(a.t.Context(), k.old)).NeedsPerson, true)
	}, warmPool(awssim.Pool{MaxPrepared: 8, ReuseOnScaleIn: true}))
}

func TestProcessesAreResumedDespiteAPassingRefusal(t *testing.T) {
	inAccount(t, func(a *account) {
		k := a.replace(0, plain)
		k.once(func() {
			a.sim.Inject(awssim.Fault{Action: "ResumeProcesses", Code: "ResourceInUse", Status: http.StatusBadRequest, Times: 3})
		})
		a.finish()
		equal(a.t, "suspended processes as it ends", a.group().Suspended, nil)
		k.wantNotes()
	})
}
