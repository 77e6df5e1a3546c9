package awssim

import (
	"math"
	"slices"
	"time"
)

// Pool configures a warm pool, whose instances are stopped. The pool's size is
// MaxPrepared minus the group's desired capacity, but at least MinSize. The
// zero value is therefore a pool that stays empty.
type Pool struct {
	MinSize int
	// MaxPrepared is the group's MaxSize if it is -1, which is the API's default.
	MaxPrepared int
	// ReuseOnScaleIn sends an instance back to the pool when desired capacity is lowered.
	ReuseOnScaleIn bool
}

func (g *ScalingGroup) poolTarget() int {
	if !g.WarmPool {
		return 0
	}
	prepared := g.Pool.MaxPrepared
	if prepared < 0 {
		prepared = g.MaxSize
	}
	return max(g.Pool.MinSize, prepared-g.Desired)
}

// reconcilePool fills the pool from the group's current template, or trims it, most outdated first.
func (s *Sim) reconcilePool(g *scalingGroup) {
	pooled := slices.DeleteFunc(slices.Clone(g.Warmed), Member.Leaving)
	surplus := len(pooled) - g.poolTarget()
	for ; surplus < 0 && !g.suspends(ProcessLaunch); surplus++ {
		if !s.launchAnywhere(g, CauseWarmPool, anyZone) {
			return
		}
	}
	slices.SortStableFunc(pooled, func(a, b Member) int { return g.configRank(a) - g.configRank(b) })
	for _, m := range pooled {
		if m.State == StateWarmedStopped && (surplus > 0 || m.Unhealthy) && !g.suspends(ProcessTerminate) {
			s.shutDown(m.InstanceID, CauseWarmPool)
			surplus--
		}
	}
}

// warmStart moves a stopped instance from the pool into the group, with the template that it was launched from.
func (s *Sim) warmStart(g *scalingGroup, zone string, cause Cause) bool {
	at := slices.IndexFunc(g.Warmed, func(m Member) bool {
		return m.State == StateWarmedStopped && m.Zone == zone && s.shortage(g.Name, zone, m.InstanceType) == nil
	})
	if at < 0 {
		return false
	}
	s.beforeGroupChange(g)
	m := g.Warmed[at]
	i := s.instances.get(m.InstanceID).clone()
	i.Stopped, i.Pending, i.Launched = false, true, time.Now()
	s.instances.put(i.ID, i, i.Launched)
	s.scaling.moving = append(s.scaling.moving, s.record(StepStarted, i.ID, g.Name, cause))
	m.State, m.Protected, m.BaselineProtected = StatePending, g.ProtectNew, g.ProtectNew
	m.activity = s.startActivity(g, "Launching a new EC2 instance from warm pool: "+i.ID, cause, zone, i.SubnetID)
	g.Warmed, g.Members = slices.Delete(g.Warmed, at, at+1), append(g.Members, m)
	return true
}

// returnToPool takes an instance out of its group at once, and stops it after the termination hooks.
func (s *Sim) returnToPool(g *scalingGroup, id string, cause Cause) {
	at := indexOf(g.Members, id)
	s.startLeaving(g, &g.Members[at], "Moving EC2 instance to warm pool: ", cause)
	g.Members[at].replacing, g.Members[at].successor = "", ""
	g.Warmed = append(g.Warmed, g.Members[at])
	g.Members = slices.Delete(g.Members, at, at+1)
	if m := &g.Warmed[len(g.Warmed)-1]; s.startLifecycleActions(g, m, Terminating) {
		m.State = StateWarmedPendingWait
	} else {
		s.stop(m)
	}
}

func (s *Sim) putWarmPool(r *request) (reply, error) {
	if state := r.get("PoolState"); state != "" && state != "Stopped" {
		r.fail(invalid("The pool state '%s' is not simulated.", state))
	}
	g, err := s.targetGroup(r)
	if err != nil {
		return nil, err
	}
	if g.Mixed != nil && g.Mixed.SpotPercent > 0 {
		return nil, invalid("A warm pool cannot be added to an Auto Scaling group that launches Spot Instances.")
	}
	pool := g.Pool
	if !g.WarmPool {
		pool = Pool{MaxPrepared: -1}
	}
	if r.has("MinSize") {
		pool.MinSize = r.number("MinSize", 0, math.MaxInt32)
	}
	if r.has("MaxGroupPreparedCapacity") {
		pool.MaxPrepared = r.number("MaxGroupPreparedCapacity", -1, math.MaxInt32)
	}
	if r.hasUnder("InstanceReusePolicy") {
		pool.ReuseOnScaleIn = r.get("InstanceReusePolicy.ReuseOnScaleIn") == "true"
	}
	if r.err != nil {
		return nil, r.err
	}
	s.beforeGroupChange(g)
	g.WarmPool, g.Pool = true, pool
	return emptyReply, nil
}

func (s *Sim) deleteWarmPool(r *request) (reply, error) {
	g, err := s.targetGroup(r)
	if err != nil {
		return nil, err
	}
	if !g.WarmPool {
		return nil, invalid("No warm pool found for Auto Scaling group %s.", g.Name)
	}
	s.beforeGroupChange(g)
	g.WarmPool, g.Pool = false, Pool{}
	return emptyReply, nil
}

func (s *Sim) describeWarmPool(r *request) (reply, error) {
	size := r.pageSize(50, 50)
	live, err := s.targetGroup(r)
	if err != nil {
		return nil, err
	}
	g, names := live.asOf(s.readTime()), s.templateNames()
	members, next := paginate(s, r, g.Warmed, size)
	return func(w *xmlWriter) {
		if g.WarmPool {
			writePool(w, g.Pool)
		}
		writeMembers(w, "Instances", members, func(m Member) { writeMember(w, m, m.health(), names) })
		w.optional("NextToken", next)
	}, r.err
}

func writePool(w *xmlWriter, p Pool) {
	w.element("WarmPoolConfiguration", func() {
		w.number("MinSize", p.MinSize)
		if p.MaxPrepared >= 0 {
			w.number("MaxGroupPreparedCapacity", p.MaxPrepared)
		}
		w.text("PoolState", "Stopped")
		w.element("InstanceReusePolicy", func() { w.flag("ReuseOnScaleIn", p.ReuseOnScaleIn) })
	})
}
