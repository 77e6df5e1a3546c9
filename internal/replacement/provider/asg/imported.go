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
	// Command takes the journal over. It is empty for an annotation, of which only Old (the
	// annotated node), New (the kept one), RaisedMax and LeftSuspended are used.
	Command provider.Command
	// Token is token. Launch and Withdraw must be called with the same.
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

	// The rest are the fields of group. Its turn is not needed, since it follows from what is Sent.
	ByDesiredCapacity  bool
	LaunchAt           time.Time
	Desired, Instances int32
	InstanceIDs        []string
	Suspended          []string
	WasUneven          bool
	LeftSuspended      bool
	RaisedMax          int32
}

// Import takes over what the earlier release did to a group. Repeating it changes nothing while the command runs, or
// while both of an annotation's instances are in the group. Replacements that raised one group's MaxSize explain its
// value only together, so import all of them before the first call of any other method but Inspect.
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

// importRecent allows for a launch that was made just before the upgrade, and that reads may not show yet.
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
