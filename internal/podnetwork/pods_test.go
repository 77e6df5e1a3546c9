package podnetwork_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

func TestPodGetsTheExactAnnotationWithIPv6(t *testing.T) {
	story(t, func(w *world) {
		w.noSpares()
		w.ready(machine{subnet: w.addSubnet("10.1.0.0/24", netip.MustParsePrefix("2001:db8:0:1::/64"))}, "n")
		w.run("p", "n")

		eni := w.eni("p")
		var got []map[string]any
		w.must(json.Unmarshal([]byte(get[corev1.Pod](w.api, "p").Annotations[vpc.PodENI]), &got))
		want(w, "annotation", got, []map[string]any{{
			"eniId": eni.ID, "ifAddress": eni.MAC, "privateIp": eni.PrivateIP.String(), "ipv6Addr": eni.IPv6.String(), "vlanId": 1.0,
			"subnetCidr": "10.1.0.0/24", "subnetV6Cidr": "2001:db8:0:1::/64", "associationID": eni.Association.ID,
		}})
		want(w, "groups", eni.Groups, []string{webGroup})
		want(w, "description", eni.Description, "aws-k8s-branch-eni")
		want(w, "permission", eni.AttachPermission, w.sim.Account())
		want(w, "tags", eni.Tags, map[string]string{
			awssim.TagOwner: awssim.ControllerOwner, awssim.TagClusterPrefix + clusterName: "owned",
			awssim.TagInstance: w.instances["n"], awssim.TagTrunk: w.trunk("n").ID, awssim.TagVLAN: "1",
		})
		w.wantEvent("p", "SecurityGroupRequested", webGroup)
		w.wantEvent("p", "ResourceAllocated", eni.ID)
		w.wantNoWarnings()
	})
}

func TestPodKeepsAnnotationsThatTheCacheHasNotSeen(t *testing.T) {
	story(t, func(w *world) {
		w.ready(machine{}, "n")
		w.bind("p", "n")
		w.setLag(10 * time.Second)
		w.edit("Pod", "p", `{"metadata":{"annotations":{"team":"tills"}}}`)
		w.served(moment, "p")
		want(w, "the other annotation", get[corev1.Pod](w.api, "p").Annotations["team"], "tills")
		w.wantNoWarnings()
	})
}

func TestPodThatAsksForTwoENIsGetsBoth(t *testing.T) {
	story(t, func(w *world) {
		w.noSpares()
		w.ready(machine{}, "n")
		w.bind("two", "n", requesting(vpc.PodENI, 2))
		w.bind("ten", "n", requesting(vpc.PodENI, 10))
		w.served(moment, "two")
		both := w.branches("two")
		want(w, "branches", []string{both[0].ID, both[1].ID}, []string{w.onTrunk("n")[both[0].VLAN-1], w.onTrunk("n")[both[1].VLAN-1]})
		want(w, "branches on the trunk", len(w.onTrunk("n")), 2)
		w.wantEvent("ten", "BranchAllocationFailed", "room for 9")

		w.finish("two")
		w.pass(cooldown + moment)
		want(w, "branches left", w.onTrunk("n"), nil)
	})
}

func TestPodThatMatchesNoPolicyGetsTheNodesGroups(t *testing.T) {
	story(t, func(w *world) {
		w.ready(machine{}, "n")
		w.run("p", "n", ofApp("stray"))
		want(w, "groups", w.eni("p").Groups, []string{nodeGroup})
		w.wantEvent("p", "SecurityGroupRequested", "Warning: No SecurityGroupPolicy matches")
	})
}

func TestFullNodeServesEachPodAsSoonAsASlotCools(t *testing.T) {
	for _, mode := range []string{"reused", "force-deleted", "other groups"} {
		t.Run(mode, func(t *testing.T) {
			story(t, func(w *world) {
				w.policy("db", dbGroup)
				w.ready(machine{}, "n")
				old := w.bindMany("old", 9, "n")
				w.served(moment, old...)

				next, ended := numbered("new", 9), make([]time.Time, 9)
				for i, name := range old {
					if ended[i] = time.Now(); mode != "force-deleted" {
						w.finish(name)
					}
					w.remove("Pod", name)
					if mode == "other groups" {
						w.bind(next[i], "n", ofApp("db"))
					} else {
						w.bind(next[i], "n")
					}
					w.pass(4 * time.Second)
				}
				w.served(2*cooldown, next...)
				for i, name := range next {
					if wait := w.annotatedAt(name).Sub(ended[i]); wait < cooldown || wait > cooldown+3*time.Second {
						w.Errorf("pod %s was served %s after its slot began to cool", name, wait)
					}
				}
			})
		})
	}
}

func TestPodsThatWaitForCoolingSlotsAreToldSoOnce(t *testing.T) {
	story(t, func(w *world) {
		w.ready(machine{}, "n")
		old := w.bindMany("old", 9, "n")
		w.served(moment, old...)
		w.finish(old...)
		w.remove("Pod", old...)
		next := w.bindMany("new", 9, "n")
		w.served(cooldown+moment, next...)
		for _, name := range next {
			want(w, "explanations for "+name, len(w.events.find(name, "BranchAllocationFailed", "cooling down")), 1)
		}
	})
}

func TestFinishedPodsMakeWayAndTheirDeletionTakesNothingBack(t *testing.T) {
	story(t, func(w *world) {
		w.ready(machine{}, "n")
		jobs := w.bindMany("job", 9, "n")
		w.served(moment, jobs...)
		w.finish(jobs...)
		next := w.bindMany("next", 9, "n")
		w.served(cooldown+moment, next...)

		w.remove("Pod", jobs...)
		w.bind("extra", "n")
		w.pass(3 * cooldown)
		w.wantWaiting("extra")
		for _, name := range next {
			want(w, "status of the ENI of "+name, new(w.eni(name)).Status(), awssim.StatusInUse)
		}
	})
}

func TestTerminatingPodKeepsItsENIUntilItEnds(t *testing.T) {
	story(t, func(w *world) {
		w.noSpares()
		w.ready(machine{}, "n")
		branch := w.run("p", "n", func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/hold"} })
		w.remove("Pod", "p")
		w.pass(3 * cooldown)
		w.restart()
		w.pass(3 * cooldown)
		want(w, "branches", w.onTrunk("n"), []string{branch.ID})
		w.finish("p")
		w.pass(cooldown + moment)
		want(w, "branches", w.onTrunk("n"), nil)
	})
}

func TestVLANThatHasBeenFreeLongestIsChosen(t *testing.T) {
	story(t, func(w *world) {
		w.noSpares()
		w.ready(machine{}, "n")
		for i := range 20 {
			want(w, "VLAN", w.run("p", "n").VLAN, i+1)
			w.remove("Pod", "p")
			w.pass(cooldown + moment)
		}
	})
}

func TestConcurrentPodsNeverOvershootTheBranchLimit(t *testing.T) {
	story(t, func(w *world) {
		w.ready(machine{}, "n")
		w.bindMany("p", 15, "n")
		w.pass(cooldown)
		want(w, "creates, the trunk's included", w.calls(createENI), 10)
		want(w, "pods served", len(w.events.find("", "ResourceAllocated", "")), 9)
		want(w, "pods told to wait", len(w.events.find("", "BranchAllocationFailed", "all 9 branch ENI slots")), 6)
	})
}

func TestRepeatedEventsWithAStaleCacheGiveOneENI(t *testing.T) {
	story(t, func(w *world) {
		w.noSpares()
		w.ready(machine{}, "n")
		w.bind("p", "n")
		added := change{key: key{"Pod", "p"}, object: get[corev1.Pod](w.api, "p")}
		w.setLag(20 * time.Second)
		for range 30 {
			w.must(w.process.Load().deliver(w.Context(), added))
			w.pass(tick)
		}
		want(w, "branches", w.onTrunk("n"), []string{w.branch("p").ID})
		want(w, "patches", w.api.count("patch Pod"), 1)
	})
}

func TestLaterPodOfTheSameNameNeverGetsTheEarlierOnesENI(t *testing.T) {
	story(t, func(w *world) {
		w.policy("db", dbGroup)
		w.ready(machine{}, "n")
		w.bind("p", "n")
		w.setLag(10 * time.Second)
		w.remove("Pod", "p")
		w.bind("p", "n", ofApp("db"))
		w.pass(moment)
		want(w, "patches tried", w.api.count("patch Pod"), 1)
		w.wantWaiting("p")
		w.served(2*moment, "p")
		want(w, "groups", w.eni("p").Groups, []string{dbGroup})
	})
}

func TestFailedAnnotationIsRetriedWithTheSameENI(t *testing.T) {
	story(t, func(w *world) {
		w.noSpares()
		w.ready(machine{}, "n")
		w.api.inject(apiFault{request: "patch Pod", times: 1, err: errUnavailable})
		branch := w.run("p", "n")
		w.wantEvent("p", "BranchENIAnnotationFailed", "busy")
		want(w, "ENIs", w.made(), []string{w.trunk("n").ID, branch.ID})
	})
}

func TestAnnotationWhoseReplyIsLostKeepsItsENI(t *testing.T) {
	story(t, func(w *world) {
		w.noSpares()
		w.ready(machine{}, "n")
		w.api.inject(apiFault{request: "patch Pod", err: errors.New("connection reset"), landed: true})
		w.api.inject(apiFault{request: "get Pod", err: errUnavailable})
		w.bind("p", "n")
		w.setLag(3 * cooldown)
		w.pass(4 * cooldown)
		want(w, "branches", w.onTrunk("n"), []string{w.branch("p").ID})
		want(w, "deletes", w.calls(deleteENI), 0)
		w.quiet(cooldown)
	})
}

func TestUnknownGroupIsExplainedAndCuredByEditingThePolicy(t *testing.T) {
	story(t, func(w *world) {
		w.ready(machine{}, "n")
		w.policy("web", "sg-0dead")
		pods := w.bindMany("p", 3, "n")
		w.wantEvent(pods[2], "BranchAllocationFailed", "sg-0dead")
		w.pass(10 * time.Minute)
		w.atMost("creates in ten minutes", w.calls(createENI), 30)

		w.policy("web", dbGroup)
		w.served(moment, pods...)
		want(w, "groups", w.eni(pods[0]).Groups, []string{dbGroup})
	})
}

func TestPolicyEditedDuringAMatchStillReachesThePod(t *testing.T) {
	story(t, func(w *world) {
		w.ready(machine{}, "n")
		labels := map[string]string{"role": "till"}
		w.must(w.api.store.Create(w.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "till", Labels: labels}}))
		w.applyPolicy("web", v1beta1.SecurityGroupPolicySpec{
			ServiceAccountSelector: &metav1.LabelSelector{MatchLabels: labels},
			SecurityGroups:         v1beta1.SecurityGroups{GroupIDs: []string{"sg-0dead"}},
		})
		w.api.inject(apiFault{request: "get ServiceAccount", delay: time.Second})
		w.bind("p", "n", func(pod *corev1.Pod) { pod.Spec.ServiceAccountName = "till" })
		w.pass(tick)
		want(w, "look-ups under way", w.api.count("get ServiceAccount"), 1)
		w.policy("web", webGroup)
		w.served(moment, "p")
	})
}

func TestPodWhoseAccountIsMissingWaitsAndIsToldWhy(t *testing.T) {
	story(t, func(w *world) {
		w.ready(machine{}, "n")
		labels := map[string]string{"role": "till"}
		w.applyPolicy("web", v1beta1.SecurityGroupPolicySpec{
			ServiceAccountSelector: &metav1.LabelSelector{MatchLabels: labels},
			SecurityGroups:         v1beta1.SecurityGroups{GroupIDs: []string{webGroup}},
		})
		w.bind("p", "n", func(pod *corev1.Pod) { pod.Spec.ServiceAccountName = "till" })
		w.wantEvent("p", "BranchAllocationFailed", `"till" does not exist`)
		w.must(w.api.store.Create(w.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "till", Labels: labels}}))
		w.served(moment, "p")
	})
}

func TestPodsAreDeletedWhileNodesJoin(t *testing.T) {
	story(t, func(w *world) {
		w.noSpares()
		w.ready(machine{kind: "m5.xlarge"}, "n")
		pods, nodes := w.bindMany("p", 15, "n"), numbered("joining", 15)
		w.served(moment, pods...)
		deleted := make(chan error)
		go func() {
			var err error
			for _, name := range pods {
				err = errors.Join(err, w.process.Load().NodeChanged(t.Context(), "n"), w.api.delete(key{"Pod", name}))
			}
			deleted <- err
		}()
		w.ready(machine{}, nodes...)
		w.must(<-deleted)
		w.pass(cooldown + moment)
		want(w, "branches left", w.onTrunk("n"), nil)
	})
}

func TestConfiguredTagsSatisfyAnAccountThatRequiresThem(t *testing.T) {
	story(t, func(w *world) {
		w.sim.Configure(func(o *awssim.Options) { o.RequiredTag = "AppId" })
		w.join(machine{}, "n")
		w.bind("p", "n")
		w.wantEvent("n", "TrunkENICreationFailed", "UnauthorizedOperation")
		w.wantEvent("p", "BranchAllocationFailed", "UnauthorizedOperation")

		w.tags = map[string]string{"AppId": "42"}
		w.restart()
		w.served(moment, "p")
		want(w, "tags", []string{w.trunk("n").Tags["AppId"], w.eni("p").Tags["AppId"]}, []string{"42", "42"})
	})
}

func TestBranchThatLacksANewlyConfiguredTagIsNotReused(t *testing.T) {
	story(t, func(w *world) {
		w.configure("warm-branch-eni-target", "0")
		w.ready(machine{}, "n")
		untagged := w.run("untagged", "n")
		w.tags = map[string]string{"AppId": "42"}
		w.restart()
		tagged := w.run("tagged", "n")
		w.finish("untagged", "tagged")
		w.pass(cooldown + moment)
		want(w, fmt.Sprint("branches, which were ", untagged.ID, " and ", tagged.ID), w.onTrunk("n"), []string{tagged.ID})
	})
}
