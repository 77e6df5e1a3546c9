package asg

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// Imported is what the release before ScalingGroupRestore stored about one node: the journal of an unfinished
// replacement, or the annotation berth.dev/kept-replacement. The comments name that journal's fields.
type Imported struct {
	// Command is the command that continues the replacement. It is empty for an
	// annotation, for which only Old (the annotated node), New (the kept one),
	// RaisedMax and LeftSuspended are used.
	Command provider.Command
	// Token is the field token. Launch and Withdraw must be called with the same
	// value.
	Token string
	// Old needs its Kind, Group, Zone (zone) and ProviderID. New needs only its ProviderID, which is empty until it is known.
	Old, New provider.Machine
	// OldProtected and NewProtected are old.protected and new.protected.
	OldProtected, NewProtected bool
	// OldTermination and NewTermination are old.termination and new.termination: "", "Sent" or "Done".
	OldTermination, NewTermination string
	// Launch is launch: "", "Sent", "Done" or "Void". Failure and Reused are failure and reused.
	Launch, Failure string
	Reused          bool

	// The rest are the fields of the object group. Its field turn is not needed,
	// since it follows from which calls are Sent.
	ByDesiredCapacity  bool
	LaunchAt           time.Time
	Desired, Instances int32
	InstanceIDs        []string
	Suspended          []string
	WasUneven          bool
	LeftSuspended      bool
	RaisedMax          int32
}

// Import records in a group's journal what the earlier release did to the
// group, so that this one can finish or undo it. Repeating it changes nothing
// while the command runs, or while both of an annotation's instances are in the
// group. Several replacements may have raised one group's MaxSize, and its
// original value follows only from all of them. So import them all before the
// first call of any other method but Inspect.
func (p *Provider) Import(ctx context.Context, in Imported) error {
	old, fresh := nodes.InstanceOf(in.Old.ProviderID), nodes.InstanceOf(in.New.ProviderID)
	_, err := p.groupOf(in.Old).store.update(ctx, func(j *journal) {
		// A retry's journal repeats what the annotation says.
		known := j.keeps(fresh) || fresh != "" && j.anyLaunch(func(l *launch) bool { return l.Instance == fresh })
		if j.Commands[in.Command] != nil || in.Command == "" && known {
			return
		}
		if !known {
			j.importSettings(in)
		}
		if in.Command == "" {
			j.keep(kept{Instance: fresh, Beside: []string{old}})
			return
		}
		c := j.enter(in.Command)
		j.importInstance(c, old, in.OldProtected, in.OldTermination, in)
		j.importInstance(c, fresh, in.NewProtected, in.NewTermination, in)
		if in.Reused {
			j.reuse(in.Command, fresh, in.Old.Zone)
		} else if in.Launch != "" {
			c.Launches[in.Token] = importedLaunch(in, fresh)
			j.importRecent(in, fresh)
		}
	})
	return err
}

// importSettings records the processes that the earlier release suspended, and
// the MaxSize that it raised.
func (j *journal) importSettings(in Imported) {
	if j.Suspended = with(j.Suspended, in.Suspended...); in.LeftSuspended {
		j.Suspended = with(j.Suspended, rebalanceProcess)
	}
	if slices.Contains(in.Suspended, rebalanceProcess) {
		j.WasUneven = in.WasUneven
	}
	if in.RaisedMax == 0 {
		return
	}
	// RaisedMax is the owner's MaxSize plus one, and each replacement that has it may have added one.
	raised := raisedMax{Original: in.RaisedMax - 1, To: in.RaisedMax}
	if other := j.MaxSize; other != nil {
		raised = raisedMax{Original: min(other.Original, raised.Original), To: max(other.To+1, raised.To)}
	}
	raised.From = raised.Original
	j.MaxSize = &raised
	j.record(change{Kind: maxSet, From: raised.Original, To: raised.To})
}

// importRecent records an imported launch as a recent change. It may have been
// made just before the upgrade, so that reads do not show it yet.
func (j *journal) importRecent(in Imported, instance string) {
	if instance == "" || in.OldTermination != "" || in.NewTermination != "" {
		return
	}
	if j.record(change{Kind: instanceLaunched, Subject: instance}); in.Launch == "Done" {
		j.record(change{Kind: desiredSet, From: in.Desired, To: in.Desired + 1})
	}
}

func (j *journal) importInstance(c *command, id string, protected bool, call string, in Imported) {
	if id == "" {
		return
	}
	if c.Instances = with(c.Instances, id); protected {
		j.Protected = with(j.Protected, id)
	}
	if state := map[string]terminationState{"Sent": inDoubt, "Done": accepted}[call]; state != "" {
		c.Terminations[id] = &termination{State: state, Zone: in.Old.Zone, Shrinks: in.Launch == ""}
		j.record(change{Kind: instanceTerminated, Subject: id})
	}
}

func importedLaunch(in Imported, instance string) *launch {
	l := &launch{
		State: launching, Zone: in.Old.Zone, Instance: instance, Failure: in.Failure,
		ByDesiredCapacity: in.ByDesiredCapacity, RaisesMax: in.RaisedMax > 0, Desired: in.Desired, Counted: in.Instances, Others: in.InstanceIDs,
		StartedAt: cmp.Or(in.LaunchAt, time.Now()), CalledAt: time.Now(),
	}
	switch {
	case in.Launch == "Done":
		l.State = launched
	case in.Launch == "Void":
		l.State, l.Others = notLaunched, nil
	case in.NewTermination != "":
		l.State = noRoom
	}
	return l
}
