package ledger_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
)

// The world is a discrete-event model of one node: its pods in the API server, a pod cache that lags,
// and a controller that can die at any moment. It plans only after an event, or at the last plan's Wake.

const (
	// maxStaleness is below the shortest cool-down, which is how long a new ledger distrusts its first listing.
	maxStaleness = 20 * time.Second
	// recovery allows for a stalled cache, a backoff and two cool-downs. It is shorter than a spare's expiry,
	// whose wake-up would otherwise make up for one that a plan forgot.
	recovery  = 6 * time.Minute
	maxEvents = 100_000
)

// book is what the world needs of both kinds of ledger.
type book interface {
	Wait(ledger.Pod, time.Time)
	Claim(ledger.Pod, string, time.Time)
	Release(types.UID, bool, time.Time)
	Served(types.UID) bool
	PendingAnnotation(types.UID) (ledger.PendingAnnotation, bool)
	Annotated(types.UID)
	Verified(map[string]bool, time.Time, time.Duration)
	Relist(time.Time)
	Counts() ledger.Counts
}

// cloud is the model of EC2 for one kind of resource, with the calls that the controller makes to it.
type cloud interface {
	newLedger() book
	// plan asks the ledger for work, and starts what is particular to this kind.
	plan() ledger.Plan
	// list reads EC2 as it was some time ago, and returns what tells the ledger.
	list(age time.Duration) (observe func(began time.Time))
	// shape fills in a new pod, and reports whether the scheduler would bind it.
	shape(*pod) bool
	// resolve checks an annotation that is being written, and returns the resources that it names.
	resolve(p *pod, annotation string) []string
	changeSetting()
	checkQuiet()
}

type pod struct {
	ledger.Pod
	annotation string
	resources  []string
	ended      time.Time
	clean      bool
	// cooldown is the shortest that has been in force since it ended.
	cooldown time.Duration
	// unnoticed means that a dead controller annotated it, and the live one has yet to see that by any means.
	unnoticed bool
}

func (p *pod) live() bool { return p.ended.IsZero() }

type event struct {
	at time.Time
	do func()
}

// logLine is formatted only if the run fails.
type logLine struct {
	at     time.Time
	format string
	args   []any
}

type world struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	now    time.Time
	events []event
	trace  []logLine
	cloud  cloud

	pods     []*pod
	owners   map[string]*pod
	cooldown time.Duration
	// faulty turns on the faults of EC2 and the API server, and restarts. misled means that they have been on.
	faulty, misled bool
	// deadline, once faults have stopped, is when the last pod must be served.
	deadline time.Time

	life                          int
	book                          book
	wake, cacheAt                 time.Time
	listing, verifying, hasListed bool
}

func explore(t *testing.T, seeds uint64, newCloud func(*world) cloud) {
	for seed := range seeds {
		w := &world{
			t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 1)), now: epoch,
			owners: map[string]*pod{}, cooldown: cooldown, faulty: seed%5 != 0,
		}
		w.misled, w.cloud = w.faulty, newCloud(w)
		w.restart()
		// Some runs are frantic, so that faults overlap, and some leave time for things to cool.
		pace := pick(w, time.Second, 4*time.Second, 15*time.Second)
		// Later events often repair what earlier ones broke, so many runs are short.
		for range pick(w, 4, 8, 20, 40, 120) {
			w.runUntil(w.now.Add(w.upTo(pace)))
			w.act()
		}
		w.faulty, w.deadline = false, w.now.Add(recovery)
		w.runUntil(w.now.Add(24 * time.Hour))
		if counts := w.book.Counts(); len(w.events) > 0 || counts[ledger.Creating]+counts[ledger.Cooling]+counts[ledger.Deleting] > 0 {
			w.fail("not quiet after a day: %d events to come, and slots %v", len(w.events), counts)
		}
		w.cloud.checkQuiet()
	}
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.random.Int64N(int64(d))) }

func (w *world) fault(percent int) bool { return w.faulty && w.random.IntN(100) < percent }

func (w *world) log(format string, args ...any) {
	w.trace = append(w.trace, logLine{w.now, format, args})
}

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	w.t.Errorf("seed %d: %s", w.seed, fmt.Sprintf(format, args...))
	for _, line := range w.trace[max(0, len(w.trace)-60):] {
		w.t.Log(line.at.Format("15:04:05.000"), fmt.Sprintf(line.format, line.args...))
	}
	w.t.FailNow()
}

// after schedules something that happens whether or not the controller lives.
func (w *world) after(d time.Duration, do func()) {
	at, i := w.now.Add(d), len(w.events)
	for i > 0 && w.events[i-1].at.After(at) {
		i--
	}
	w.events = slices.Insert(w.events, i, event{at, do})
}

// job schedules a step of the present controller, and the plan that follows it.
func (w *world) job(d time.Duration, do func()) {
	life := w.life
	w.after(d, func() {
		if life == w.life {
			do()
			w.plan()
		}
	})
}

func (w *world) runUntil(end time.Time) {
	for n := 0; len(w.events) > 0 && !w.events[0].at.After(end); n++ {
		if n == maxEvents {
			w.fail("the work never ends")
		}
		next := w.events[0]
		w.now, w.events = next.at, w.events[1:]
		next.do()
	}
	w.now = end
}

type outcome int

const (
	done outcome = iota
	refused
	unknown
)

// call makes a change, which takes effect on the way whatever becomes of the controller or the reply.
func (w *world) call(effect func() bool, reply func(outcome)) {
	result, there := unknown, w.upTo(time.Second)
	w.after(there, func() {
		switch refuse, drop := w.fault(6), w.fault(6); {
		case drop:
		case refuse, !effect():
			result = refused
		case !w.fault(15):
			result = done
		}
	})
	w.job(there+w.upTo(time.Second), func() { reply(result) })
}

func (w *world) live() []*pod {
	return slices.DeleteFunc(slices.Clone(w.pods), func(p *pod) bool { return !p.live() })
}

func (w *world) act() {
	switch n, live := w.random.IntN(100), w.live(); {
	case n < 42:
		p := &pod{Pod: ledger.Pod{UID: types.UID(fmt.Sprint("pod-", len(w.pods))), Count: 1}}
		if w.cloud.shape(p) {
			w.log("bind %s", p.UID)
			w.pods = append(w.pods, p)
			w.notify(p)
		}
	case n < 76:
		// No controller can cool down after a pod that it has had no means of seeing.
		if live = slices.DeleteFunc(live, func(p *pod) bool { return p.unnoticed }); len(live) > 0 {
			p := pick(w, live...)
			p.ended, p.clean, p.cooldown = w.now, w.random.IntN(4) > 0, w.cooldown
			w.log("end %s, clean %v", p.UID, p.clean)
			w.notify(p)
		}
	case n < 84:
		w.cloud.changeSetting()
		for _, p := range w.pods {
			p.cooldown = min(p.cooldown, w.cooldown)
		}
		w.plan()
	case n < 90:
		w.job(0, func() { w.book.Relist(w.now) })
	case n < 93 && len(live) > 0:
		w.notify(pick(w, live...))
	case w.faulty:
		w.restart()
	}
}

func (w *world) restart() {
	w.log("start")
	w.life++
	w.book, w.wake, w.cacheAt = w.cloud.newLedger(), time.Time{}, w.now
	w.listing, w.verifying, w.hasListed = false, false, false
	for _, p := range w.live() {
		w.deliver(p, *p)
	}
	w.plan()
}

// notify sends a pod's present state through the cache, which keeps order but can stall for long.
func (w *world) notify(p *pod) {
	lag, seen := w.upTo(200*time.Millisecond), *p
	if w.fault(2) || p.unnoticed && w.fault(50) {
		lag = w.upTo(2 * time.Minute)
	}
	lag = max(lag, w.cacheAt.Sub(w.now))
	w.cacheAt = w.now.Add(lag)
	w.job(lag, func() { w.deliver(p, seen) })
}

func (w *world) deliver(p *pod, seen pod) {
	switch {
	case !seen.live():
		w.book.Release(p.UID, seen.clean, w.now)
	case seen.annotation != "":
		p.unnoticed = false
		w.book.Claim(p.Pod, seen.annotation, w.now)
	case !w.book.Served(p.UID):
		w.book.Wait(p.Pod, w.now)
	}
}

func (w *world) plan() {
	plan := w.cloud.plan()
	for _, offered := range plan.Annotate {
		w.patch(w.pods[slices.IndexFunc(w.pods, func(p *pod) bool { return p.UID == offered.UID })])
	}
	if plan.List && !w.listing {
		w.list()
	}
	if plan.Verify && !w.verifying {
		w.verify()
	}
	if wake := plan.Wake; !wake.Equal(w.wake) {
		if w.wake = wake; wake.IsZero() {
			return
		}
		if !wake.After(w.now) {
			w.fail("asked to be woken in the past")
		}
		w.after(wake.Sub(w.now), func() {
			if wake.Equal(w.wake) {
				w.plan()
			}
		})
	}
}

func (w *world) patch(p *pod) {
	offer, ok := w.book.PendingAnnotation(p.UID)
	if !ok {
		return
	}
	life := w.life
	w.call(func() bool {
		if p.live() && p.annotation == "" {
			w.annotate(p, offer.Value)
			p.unnoticed = life != w.life
			w.notify(p)
		}
		return true
	}, func(result outcome) {
		if result != done {
			w.job(w.upTo(5*time.Second), func() { w.patch(p) })
		} else if p.annotation == offer.Value {
			w.book.Annotated(p.UID)
		}
	})
}

func (w *world) annotate(p *pod, annotation string) {
	w.log("annotate %s: %s", p.UID, annotation)
	if !w.deadline.IsZero() && w.now.After(w.deadline) {
		w.fail("%s was served %s late", p.UID, w.now.Sub(w.deadline))
	}
	p.annotation, p.resources = annotation, w.cloud.resolve(p, annotation)
	for _, resource := range p.resources {
		w.mustBeFree(resource, "given to "+string(p.UID))
		w.owners[resource] = p
	}
}

func (w *world) mustBeFree(resource, action string) {
	switch last := w.owners[resource]; {
	case last == nil:
	case last.live():
		w.fail("%s was %s while %s has it", resource, action, last.UID)
	case w.now.Sub(last.ended) < last.cooldown:
		w.fail("%s was %s only %s after %s ended", resource, action, w.now.Sub(last.ended), last.UID)
	}
}

func (w *world) list() {
	var age time.Duration
	if w.fault(50) {
		age = w.upTo(maxStaleness)
	}
	w.listing = true
	began := w.now
	w.job(w.upTo(time.Second), func() {
		observe := w.cloud.list(age)
		w.job(w.upTo(time.Second), func() {
			if w.listing = false; w.fault(10) {
				return
			}
			observe(began)
			if !w.hasListed {
				w.hasListed = true
				w.book.Relist(w.now.Add(w.cooldown))
			}
		})
	})
}

func (w *world) verify() {
	w.verifying = true
	began, named := w.now, map[string]bool{}
	for _, p := range w.live() {
		for _, resource := range p.resources {
			named[resource] = true
		}
	}
	w.job(w.upTo(time.Second), func() {
		w.verifying = false
		w.book.Verified(named, began, w.cooldown)
	})
}

// history serves stale reads.
type history[T any] struct {
	times    []time.Time
	versions [][]T
}

func (h *history[T]) record(now time.Time, version []T) {
	h.times, h.versions = append(h.times, now), append(h.versions, version)
}

func (h *history[T]) at(when time.Time) []T {
	for i, recorded := range slices.Backward(h.times) {
		if !recorded.After(when) {
			return h.versions[i]
		}
	}
	return nil
}
