package awssim

import (
	"math"
	"slices"
	"strconv"
	"time"
)

// protectionWait is how long a refresh waits for instances to lose their scale-in protection.
const protectionWait = time.Hour

// refresh is an instance refresh.
type refresh struct {
	id, status, reason string
	started, ended     time.Time
	// held marks a refresh from [Sim.StartRefresh], which replaces nothing and
	// lasts until its caller ends it.
	held bool
	// remaining lists the instances that are still to be replaced, of total.
	remaining  []string
	total      int
	minHealthy int
	warmup     time.Duration
	// settled is when the last batch's successors were all in service, or zero.
	settled time.Time
}

func (f *refresh) end(status, reason string) {
	f.status, f.reason, f.ended = status, reason, time.Now()
}

func (g *scalingGroup) activeRefresh() *refresh {
	if n := len(g.refreshes); n > 0 && g.refreshes[n-1].ended.IsZero() {
		return g.refreshes[n-1]
	}
	return nil
}

func (s *Sim) addRefresh(g *scalingGroup, f *refresh) error {
	if g.activeRefresh() != nil {
		return apiError("InstanceRefreshInProgress", "An Instance Refresh is already in progress and blocks the execution of this Instance Refresh.")
	}
	f.id, f.status, f.started, f.total = s.newUUID(), "InProgress", time.Now(), len(f.remaining)
	g.refreshes = append(g.refreshes, f)
	return nil
}

// StartRefresh has a group report an instance refresh, which replaces nothing, until finish is called.
func (s *Sim) StartRefresh(group string) (finish func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, err := s.scalingGroup(group)
	if err != nil {
		return nil, err
	}
	f := &refresh{held: true}
	if err := s.addRefresh(g, f); err != nil {
		return nil, err
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		f.end("Successful", "")
	}, nil
}

// RefreshInstances starts an instance refresh of a whole group, as its owner
// would, with AWS's default preferences and no warm-up.
func (s *Sim) RefreshInstances(group string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, err := s.scalingGroup(group)
	if err != nil {
		return err
	}
	f := &refresh{minHealthy: defaultMinHealthy}
	for _, m := range slices.Concat(g.Members, g.Warmed) {
		f.remaining = append(f.remaining, m.InstanceID)
	}
	defer s.beforeGroupChange(g)
	return s.addRefresh(g, f)
}

// defaultMinHealthy is the percentage of a group that a refresh keeps in service.
const defaultMinHealthy = 90

func (s *Sim) startInstanceRefresh(r *request) (reply, error) {
	r.onlyUnder("Preferences", "MinHealthyPercentage InstanceWarmup SkipMatching")
	if strategy := r.get("Strategy"); strategy != "" && strategy != "Rolling" {
		r.fail(invalid("The strategy '%s' is not simulated.", strategy))
	}
	f := &refresh{minHealthy: defaultMinHealthy, warmup: time.Duration(r.number("Preferences.InstanceWarmup", 0, math.MaxInt32)) * time.Second}
	if r.has("Preferences.MinHealthyPercentage") {
		f.minHealthy = r.number("Preferences.MinHealthyPercentage", 0, 100)
	}
	g, err := s.targetGroup(r)
	if err != nil {
		return nil, err
	}
	for _, m := range slices.Concat(g.Members, g.Warmed) {
		if r.get("Preferences.SkipMatching") != "true" || !s.isCurrent(g, m) {
			f.remaining = append(f.remaining, m.InstanceID)
		}
	}
	if err := s.addRefresh(g, f); err != nil {
		return nil, err
	}
	s.beforeGroupChange(g)
	return func(w *xmlWriter) { w.text("InstanceRefreshId", f.id) }, nil
}

func (s *Sim) cancelInstanceRefresh(r *request) (reply, error) {
	g, err := s.targetGroup(r)
	if err != nil {
		return nil, err
	}
	f := g.activeRefresh()
	if f == nil {
		return nil, apiError("ActiveInstanceRefreshNotFound", "No in progress or pending Instance Refresh found for Auto Scaling group %s", g.Name)
	}
	f.end("Cancelled", "Cancelled due to user request.")
	return func(w *xmlWriter) { w.text("InstanceRefreshId", f.id) }, nil
}

// isCurrent reports whether an instance has a template version that its group would launch now.
func (s *Sim) isCurrent(g *scalingGroup, m Member) bool {
	if g.LaunchConfiguration != "" {
		return m.LaunchConfiguration == g.LaunchConfiguration
	}
	return slices.ContainsFunc(g.choices(), func(o Override) bool {
		t, version, err := s.resolve(o.Template)
		return err == nil && m.Template == TemplateRef{t.ID, strconv.Itoa(version)}
	})
}

// advanceRefresh replaces the next batch of an instance refresh, once the group
// is at desired capacity and the last batch has warmed up. Instances in the
// warm pool are replaced last.
func (s *Sim) advanceRefresh(g *scalingGroup) {
	f := g.activeRefresh()
	if f == nil || f.held || g.suspends(ProcessRefresh) || g.suspends(ProcessLaunch) || g.suspends(ProcessTerminate) {
		return
	}
	f.remaining = slices.DeleteFunc(f.remaining, func(id string) bool {
		_, m := s.memberOf(id)
		return m == nil || m.Leaving()
	})
	busy := func(m Member) bool { return m.launching() || m.replacing != "" && !m.Leaving() }
	if s.spread(g).total() < g.Desired || slices.ContainsFunc(g.Members, busy) {
		f.settled = time.Time{}
		return
	}
	now := time.Now()
	if f.settled.IsZero() {
		f.settled = now
	}
	if warm := f.settled.Add(f.warmup); len(f.remaining) < f.total && warm.After(now) {
		g.due = sooner(g.due, warm)
		return
	}
	room, replaced, protected := max(1, g.Desired*(100-f.minHealthy)/100), 0, 0
	for i := range g.Members {
		switch m := &g.Members[i]; {
		case !slices.Contains(f.remaining, m.InstanceID):
		case m.Protected:
			protected++
		case replaced < room:
			s.maintain(g, m, CauseRefresh)
			replaced++
		}
	}
	switch deadline := f.settled.Add(protectionWait); {
	case replaced > 0:
		f.settled = time.Time{}
	case protected > 0 && deadline.After(now):
		g.due = sooner(g.due, deadline)
	case protected > 0:
		f.end("Failed", "Instances are still protected from scale-in after an hour.")
	default:
		for _, id := range f.remaining {
			s.shutDown(id, CauseRefresh)
		}
		f.remaining = nil
		f.end("Successful", "")
	}
}

func (s *Sim) describeRefreshes(r *request) (reply, error) {
	asked, size := r.list("InstanceRefreshIds.member"), r.pageSize(50, 100)
	g, err := s.targetGroup(r)
	if err != nil {
		return nil, err
	}
	var found []refresh
	for _, f := range slices.Backward(g.refreshes) {
		if wanted(asked, f.id) {
			found = append(found, *f)
		}
	}
	found, next := paginate(s, r, found, size)
	return func(w *xmlWriter) {
		writeMembers(w, "InstanceRefreshes", found, func(f refresh) {
			w.text("InstanceRefreshId", f.id)
			w.text(groupParam, r.get(groupParam))
			w.text("Status", f.status)
			w.optional("StatusReason", f.reason)
			w.number("InstancesToUpdate", len(f.remaining))
			if f.total > 0 {
				w.number("PercentageComplete", 100-100*len(f.remaining)/f.total)
			}
			if w.time("StartTime", f.started); !f.ended.IsZero() {
				w.time("EndTime", f.ended)
			}
		})
		w.optional("NextToken", next)
	}, r.err
}
