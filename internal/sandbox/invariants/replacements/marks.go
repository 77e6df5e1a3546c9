package replacements

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	berth "github.com/berth-k8s/berth/api/v1alpha1"
)

const (
	keptMark      = "annotation berth.dev/kept-replacement"
	replacingMark = "taint berth.dev/replacing:NoSchedule"
	cordonMark    = "cordon"
)

// marks holds an object's taints, labels, annotations and cordon. A key is the
// kind of mark and its name, such as "label berth.dev/x".
type marks map[string]string

func isBerths(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return domain == "berth.dev" || strings.HasSuffix(domain, ".berth.dev")
}

func isWatched(key string) bool {
	return isBerths(key) || key == karpenterMark || key == corev1.LabelNodeExcludeBalancers || key == "cluster-autoscaler.kubernetes.io/scale-down-disabled"
}

func marksOf(o metav1.Object, counts func(key string) bool) marks {
	found := marks{}
	for sort, values := range map[string]map[string]string{"label ": o.GetLabels(), "annotation ": o.GetAnnotations()} {
		for key, value := range values {
			if counts(key) {
				found[sort+key] = value
			}
		}
	}
	return found
}

// writes maps the revision that each of the controller's writes produced to the
// time at which the API server received the request.
type writes map[uint64]time.Time

func (w writes) has(v version) bool {
	received, found := w[v.revision]
	return found && !v.seen.Before(received)
}

// checkMarks checks invariant 5 on every Node, NodeClaim and pod.
func (v *evaluation) checkMarks() {
	// A write that changes nothing returns the existing resource version, so each
	// version is credited to the first request that returned it.
	written := writes{}
	for _, r := range slices.Backward(v.Requests) {
		if r.Action == Write {
			written[revision(r.ResourceVersion)] = r.Received
		}
	}
	for _, o := range v.objects {
		v.checkCordon(o, written)
		if !o.gone {
			v.checkObject(o, written)
		}
	}
	users := []string{"annotation " + berth.DoNotDisruptAnnotation, "annotation " + berth.SurgeAnnotation, "label " + berth.WorkloadLabel}
	for _, p := range v.pods {
		if p.deleted.happened() {
			continue
		}
		if p.loose {
			v.report(MarkLeft, "pod %s is still surged: it lacks its pod-template-hash", p.name)
		}
		for mark := range p.now {
			if _, born := p.born[mark]; !born && !slices.Contains(users, mark) {
				v.report(MarkLeft, "pod %s has %s", p.name, mark)
			}
		}
	}
}

// checkCordon reports a write by the controller that left a node with Berth's
// replacing taint but no cordon.
func (v *evaluation) checkCordon(o *object, written writes) {
	was := false
	for _, next := range o.versions {
		_, tainted := next.marks[replacingMark]
		_, cordoned := next.marks[cordonMark]
		is := tainted && !cordoned
		if is && !was && written.has(next) {
			v.report(NotCordoned, "%s %s had %s and no cordon", o.kind, o.name, replacingMark)
		}
		was = is
	}
}

// checkObject compares an object's marks with those it would have if the
// controller had never written to it. Karpenter's writes count as the
// controller's, because Karpenter copies a NodeClaim's marks to its Node.
func (v *evaluation) checkObject(o *object, written writes) {
	want, have := marks{}, marks{}
	for _, next := range o.versions {
		if !written.has(next) {
			for mark := range have {
				if _, still := next.marks[mark]; !still {
					delete(want, mark)
				}
			}
			for mark, value := range next.marks {
				if before, had := have[mark]; !had || before != value {
					want[mark] = value
				}
			}
		}
		have = next.marks
	}
	kept := o.kind == nodeKind && slices.ContainsFunc(v.attempts, func(a *attempt) bool { return a.old == o.name && v.stillKept(a) })
	for mark := range have {
		if _, wanted := want[mark]; !wanted && (mark != keptMark || !kept) {
			v.report(MarkLeft, "%s %s has %s", o.kind, o.name, mark)
		}
	}
	for mark, value := range want {
		if now, has := have[mark]; !has || now != value {
			v.report(MarkRemoved, "%s %s has lost %s=%q", o.kind, o.name, mark, value)
		}
	}
}
