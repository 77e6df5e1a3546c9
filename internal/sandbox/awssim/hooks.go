package awssim

import (
	"cmp"
	"regexp"
	"slices"
	"time"
)

// Transition says when a lifecycle hook holds an instance.
type Transition string

// The transitions.
const (
	Launching   Transition = "autoscaling:EC2_INSTANCE_LAUNCHING"
	Terminating Transition = "autoscaling:EC2_INSTANCE_TERMINATING"
)

// Result is how a lifecycle action ends.
type Result string

// The results.
const (
	Continue Result = "CONTINUE"
	Abandon  Result = "ABANDON"
)

const (
	hookParam = "LifecycleHookName"
	maxHooks  = 50
)

// Hook is a lifecycle hook. Its lifecycle actions are published to EventBridge,
// whether or not it has a notification target.
type Hook struct {
	Name       string
	Transition Transition
	// Timeout is the heartbeat timeout, and an hour if zero. The API accepts 30 s
	// to 2 h, but Go callers may set any length.
	Timeout time.Duration
	// DefaultResult is Abandon if empty.
	DefaultResult Result
	// TargetARN, if set, is a [Queue]'s ARN or TopicARN. It gets a test notification, and then one for each action.
	TargetARN, RoleARN string
	// Metadata is sent with each action.
	Metadata string
}

func (h Hook) timeout() time.Duration { return cmp.Or(h.Timeout, time.Hour) }
func (h Hook) result() Result         { return cmp.Or(h.DefaultResult, Abandon) }

// globalTimeout is the longest that heartbeats can keep an instance waiting.
func (h Hook) globalTimeout() time.Duration { return min(48*time.Hour, 100*h.timeout()) }

var hookName = regexp.MustCompile(`^[A-Za-z0-9\-_/]{1,255}$`)

func (h Hook) check() error {
	switch {
	case !hookName.MatchString(h.Name):
		return invalid("The lifecycle hook name '%s' is not valid.", h.Name)
	case h.Transition != Launching && h.Transition != Terminating:
		return invalid("LifecycleTransition must be %s or %s.", Launching, Terminating)
	}
	return h.result().check()
}

func (r Result) check() error {
	if r != Continue && r != Abandon {
		return invalid("The result '%s' is not valid. It must be %s or %s.", r, Continue, Abandon)
	}
	return nil
}

// lifecycleAction is one instance waiting in one lifecycle hook.
type lifecycleAction struct {
	instance, token   string
	hook              Hook
	started, deadline time.Time
	// requested is set if an API call ended the action.
	requested bool
	// notice is nil for a launch.
	notice *Notice
}

// startLifecycleActions starts a lifecycle action for each of the group's hooks
// on a transition. It reports whether there was any, in which case the instance
// must wait.
func (s *Sim) startLifecycleActions(g *scalingGroup, m *Member, transition Transition) (held bool) {
	now := time.Now()
	for _, h := range g.Hooks {
		if h.Transition == transition {
			a := &lifecycleAction{instance: m.InstanceID, token: s.newUUID(), hook: h, started: now, deadline: now.Add(s.answerTime(g, h))}
			g.actions = append(g.actions, a)
			if s.publishAction(g, a); transition == Terminating {
				a.notice = s.giveNotice(Notice{InstanceID: m.InstanceID, Cause: m.activity.cause, Hook: h.Name, Deadline: now.Add(h.globalTimeout())})
			}
			m.activity.status, held = "MidLifecycleAction", true
		}
	}
	return held
}

func (g *scalingGroup) dropActions(instance string) {
	g.actions = slices.DeleteFunc(g.actions, func(a *lifecycleAction) bool { return a.instance == instance })
}

// endAction ends a lifecycle action with a result. When the instance has no
// action left, it continues its launch or termination. Abandon also ends the
// instance's other actions.
func (s *Sim) endAction(g *scalingGroup, a *lifecycleAction, result Result) {
	if n := a.notice; n != nil {
		n.Ended = time.Now()
		n.Completed, n.TimedOut = a.requested, !a.requested && !a.deadline.After(n.Ended)
	}
	g.actions = slices.DeleteFunc(g.actions, func(other *lifecycleAction) bool { return other == a })
	if result == Abandon {
		g.dropActions(a.instance)
	}
	if slices.ContainsFunc(g.actions, func(other *lifecycleAction) bool { return other.instance == a.instance }) {
		return
	}
	s.beforeGroupChange(g)
	switch _, m := s.memberOf(a.instance); {
	case a.hook.Transition == Launching && result == Continue:
		s.putInService(m)
	case a.hook.Transition == Launching:
		s.endActivity(m.activity, "Cancelled", "Instance failed to complete user's Lifecycle Action: Lifecycle Action was abandoned.")
		if a.requested {
			s.terminateWithHooks(g, m, CauseRequest)
		} else {
			s.replace(g, m, CauseAbandoned)
		}
	case m.State == StateWarmedPendingWait && result == Continue:
		s.stop(m)
	case result == Abandon && g.RetainOnAbandon:
		s.endActivity(m.activity, "Cancelled", "The termination lifecycle action was abandoned, and the instance is retained.")
		if m.State = StateRetained; g.inWarmPool(m.InstanceID) {
			m.State = StateWarmedRetained
		}
	default:
		s.shutDown(m.InstanceID, m.activity.cause)
	}
}

// expireActions ends the lifecycle actions that have timed out, with their
// hook's default result. If a hook was deleted, its launches are abandoned and
// its terminations continue.
func (s *Sim) expireActions(g *scalingGroup, now time.Time) {
	for _, a := range slices.Clone(g.actions) {
		switch {
		case !slices.Contains(g.actions, a): // An earlier one was abandoned.
		case g.hook(a.hook.Name) < 0 && a.hook.Transition == Launching:
			s.endAction(g, a, Abandon)
		case g.hook(a.hook.Name) < 0:
			s.endAction(g, a, Continue)
		case !a.deadline.After(now):
			s.endAction(g, a, a.hook.result())
		}
	}
}

func (g *ScalingGroup) hook(name string) int {
	return slices.IndexFunc(g.Hooks, func(h Hook) bool { return h.Name == name })
}

func (g *scalingGroup) action(instance, hook string) (*lifecycleAction, error) {
	for _, a := range g.actions {
		if a.instance == instance && a.hook.Name == hook {
			return a, nil
		}
	}
	return nil, invalid("No active Lifecycle Action found with instance ID %s", instance)
}

// CompleteAction completes an instance's lifecycle action, as the hook's owner
// would.
func (s *Sim) CompleteAction(instance, hook string, result Result) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, _, err := s.findMember(instance)
	if err != nil {
		return err
	}
	a, err := g.action(instance, hook)
	if err = cmp.Or(err, result.check()); err == nil {
		s.endAction(g, a, result)
	}
	return err
}

func (s *Sim) targetAction(r *request) (*scalingGroup, *lifecycleAction, error) {
	instance, token, hook := r.get("InstanceId"), r.get("LifecycleActionToken"), r.required(hookParam)
	if instance == "" && token == "" {
		r.fail(invalid("Either LifecycleActionToken or InstanceId must be specified."))
	}
	g, err := s.targetGroup(r)
	if err != nil {
		return nil, nil, err
	}
	if token != "" {
		at := slices.IndexFunc(g.actions, func(a *lifecycleAction) bool {
			return a.token == token && a.hook.Name == hook && cmp.Or(instance, a.instance) == a.instance
		})
		if at < 0 {
			return nil, nil, invalid("No active Lifecycle Action found with token %s", token)
		}
		instance = g.actions[at].instance
	}
	a, err := g.action(instance, hook)
	return g, a, err
}

func (s *Sim) completeLifecycleAction(r *request) (reply, error) {
	result := Result(r.required("LifecycleActionResult"))
	r.fail(result.check())
	g, a, err := s.targetAction(r)
	if err != nil {
		return nil, err
	}
	a.requested = true
	s.endAction(g, a, result)
	return emptyReply, nil
}

func (s *Sim) recordHeartbeat(r *request) (reply, error) {
	_, a, err := s.targetAction(r)
	if err != nil {
		return nil, err
	}
	a.deadline = sooner(time.Now().Add(a.hook.timeout()), a.started.Add(a.hook.globalTimeout()))
	return emptyReply, nil
}

func (s *Sim) putLifecycleHook(r *request) (reply, error) {
	h, seconds := Hook{Name: r.required(hookParam)}, r.number("HeartbeatTimeout", 30, 7200)
	g, err := s.targetGroup(r)
	if err != nil {
		return nil, err
	}
	at := g.hook(h.Name)
	if at >= 0 {
		h = g.Hooks[at]
	} else if len(g.Hooks) >= maxHooks {
		return nil, apiError("LimitExceeded", "An Auto Scaling group has at most %d lifecycle hooks.", maxHooks)
	}
	h.Transition = cmp.Or(Transition(r.get("LifecycleTransition")), h.Transition)
	h.DefaultResult = cmp.Or(Result(r.get("DefaultResult")), h.DefaultResult)
	h.Timeout = cmp.Or(time.Duration(seconds)*time.Second, h.Timeout)
	h.RoleARN, h.Metadata = cmp.Or(r.get("RoleARN"), h.RoleARN), cmp.Or(r.get("NotificationMetadata"), h.Metadata)
	if r.has("NotificationTargetARN") {
		h.TargetARN = r.get("NotificationTargetARN")
	}
	if r.get("NotificationTargetARN") != "" && h.RoleARN == "" {
		return nil, invalid("'RoleARN' parameter required when 'NotificationTargetARN' parameter is specified.")
	}
	if err := cmp.Or(h.check(), s.checkTarget(h)); err != nil {
		return nil, err
	}
	before := slices.Clone(g.Hooks)
	if s.beforeGroupChange(g); at >= 0 {
		g.Hooks[at] = h
	} else {
		g.Hooks = append(g.Hooks, h)
	}
	s.testTargets(g, before)
	return emptyReply, nil
}

func (s *Sim) deleteLifecycleHook(r *request) (reply, error) {
	name := r.required(hookParam)
	g, err := s.targetGroup(r)
	if err != nil {
		return nil, err
	}
	at := g.hook(name)
	if at < 0 {
		return nil, invalid("No Lifecycle Hook found with name '%s' for group '%s'", name, g.Name)
	}
	s.beforeGroupChange(g)
	g.Hooks = slices.Delete(g.Hooks, at, at+1)
	s.expireActions(g, time.Now())
	return emptyReply, nil
}

func (s *Sim) describeLifecycleHooks(r *request) (reply, error) {
	asked := r.members("LifecycleHookNames", maxHooks)
	g, err := s.targetGroup(r)
	if err != nil {
		return nil, err
	}
	hooks := slices.DeleteFunc(slices.Clone(g.Hooks), func(h Hook) bool { return !wanted(asked, h.Name) })
	return func(w *xmlWriter) {
		writeMembers(w, "LifecycleHooks", hooks, func(h Hook) {
			w.text(groupParam, r.get(groupParam))
			w.text(hookParam, h.Name)
			w.text("LifecycleTransition", string(h.Transition))
			w.number("HeartbeatTimeout", int(h.timeout().Seconds()))
			w.number("GlobalTimeout", int(h.globalTimeout().Seconds()))
			w.text("DefaultResult", string(h.result()))
			w.optional("NotificationTargetARN", h.TargetARN)
			w.optional("RoleARN", h.RoleARN)
			w.optional("NotificationMetadata", h.Metadata)
		})
	}, nil
}
