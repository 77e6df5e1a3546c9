package asg

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// store keeps one group's journal in its ScalingGroupRestore.
type store struct {
	client client.Client
	spec   v1alpha1.ScalingGroupRestoreSpec
	// journal caches what the API server holds, and is nil if that must be read
	// again. A journal is never modified once it is stored here.
	journal atomic.Pointer[journal]
	// inUse means that a ScalingGroupRestore may exist, and overdue that its
	// status reports something that could not be restored.
	inUse, overdue atomic.Bool

	// writing serialises the requests to the API server, and guards metadata. The
	// resourceVersion in metadata is empty if there is no object.
	writing  *semaphore.Weighted
	metadata metav1.ObjectMeta
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// objectName returns the name of a group's ScalingGroupRestore. It ends in a
// hash, because a group's name may hold characters that an object's name
// cannot.
func objectName(group string) string {
	sum := sha256.Sum256([]byte(group))
	readable := fmt.Sprintf("%.50s", notInName.ReplaceAllString(strings.ToLower(group), "-"))
	return strings.TrimLeft(fmt.Sprintf("%s-%x", strings.Trim(readable, "-"), sum[:5]), "-")
}

// fetch reads the journal from the API server. If the object or its CRD does
// not exist, the journal is empty.
func (s *store) fetch(ctx context.Context) (*journal, metav1.ObjectMeta, error) {
	var object v1alpha1.ScalingGroupRestore
	name, j := objectName(s.spec.Group), &journal{Version: journalVersion}
	err := s.client.Get(ctx, client.ObjectKey{Name: name}, &object)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return j, metav1.ObjectMeta{Name: name}, nil
	}
	if err == nil && len(object.Status.Journal.Raw) > 0 {
		err = json.Unmarshal(object.Status.Journal.Raw, j)
	}
	if err == nil {
		err = j.check()
	}
	if err != nil {
		return nil, metav1.ObjectMeta{}, fmt.Errorf("reading ScalingGroupRestore %s: %w", name, err)
	}
	// Any call that the last writer was about to make has ended by now, so its
	// changes need only the usual time to show.
	for i, c := range j.Recent {
		if latest := time.Now().Add(readLag); c.Until.After(latest) {
			j.Recent[i].Until = latest
		}
	}
	return j, object.ObjectMeta, nil
}

// check rejects a journal that this version did not write, and could misread.
func (j *journal) check() error {
	if j.Version != journalVersion {
		return fmt.Errorf("its journal has version %d, and this Berth knows only version %d", j.Version, journalVersion)
	}
	for id, c := range j.Commands {
		if c == nil || slices.Contains(slices.Collect(maps.Values(c.Launches)), nil) || slices.Contains(slices.Collect(maps.Values(c.Terminations)), nil) {
			return fmt.Errorf("its journal has an empty entry for command %q", id)
		}
	}
	return nil
}

// peek returns the journal without caching it, so that it also stays correct in
// a process that is not the leader.
func (s *store) peek(ctx context.Context) (*journal, error) {
	if j := s.journal.Load(); j != nil {
		return j, nil
	}
	j, _, err := s.fetch(ctx)
	return j, err
}

// load returns the journal, which the caller must not change.
func (s *store) load(ctx context.Context) (*journal, error) {
	if j := s.journal.Load(); j != nil {
		return j, nil
	}
	if err := s.writing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.writing.Release(1)
	return s.loadLocked(ctx)
}

func (s *store) loadLocked(ctx context.Context) (*journal, error) {
	if j := s.journal.Load(); j != nil {
		return j, nil
	}
	j, metadata, err := s.fetch(ctx)
	if err != nil {
		return nil, err
	}
	s.keep(j, metadata)
	return j, nil
}

func (s *store) keep(j *journal, metadata metav1.ObjectMeta) {
	s.metadata = metadata
	s.journal.Store(j)
	s.inUse.Store(metadata.ResourceVersion != "")
	s.overdue.Store(j.Overdue != "")
}

// forget makes the next use read the journal again.
func (s *store) forget() { s.journal.Store(nil) }

// update stores a change, and returns the journal with it. It makes no request if nothing changes.
func (s *store) update(ctx context.Context, edit func(*journal)) (*journal, error) {
	if err := s.writing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.writing.Release(1)
	before, err := s.loadLocked(ctx)
	if err != nil {
		return nil, err
	}
	next, stored := &journal{}, encode(before)
	if err := json.Unmarshal(stored, next); err != nil {
		return nil, err
	}
	if edit(next); bytes.Equal(encode(next), stored) {
		return before, nil
	}
	if next.Recent = next.recent(); !next.hasRunningCommands() && len(next.Kept) == 0 {
		next.Desired = nil
	}
	metadata, err := s.write(ctx, next)
	if err != nil {
		// The request may have taken effect all the same.
		s.inUse.Store(true)
		s.forget()
		return nil, fmt.Errorf("writing ScalingGroupRestore %s: %w", s.metadata.Name, err)
	}
	s.keep(next, metadata)
	return next, nil
}

func encode(j *journal) []byte {
	data, _ := json.Marshal(j) // Strings, numbers and present times always encode.
	return data
}

// write creates or updates the ScalingGroupRestore, or deletes it if the
// journal is empty. It returns the object's new metadata.
func (s *store) write(ctx context.Context, j *journal) (metav1.ObjectMeta, error) {
	object := &v1alpha1.ScalingGroupRestore{ObjectMeta: *s.metadata.DeepCopy(), Spec: s.spec, Status: statusOf(j)}
	absent, exists := metav1.ObjectMeta{Name: object.Name}, object.ResourceVersion != ""
	switch {
	case j.empty() && exists:
		return absent, client.IgnoreNotFound(s.client.Delete(ctx, object, client.Preconditions{ResourceVersion: &s.metadata.ResourceVersion}))
	case j.empty():
		return absent, nil
	case exists:
		err := s.client.Update(ctx, object)
		if !apierrors.IsNotFound(err) {
			return object.ObjectMeta, err
		}
		// Somebody has deleted the object while a command still needs it, so create
		// it again.
		object.ObjectMeta = absent
	}
	err := s.client.Create(ctx, object)
	return object.ObjectMeta, err
}

func statusOf(j *journal) v1alpha1.ScalingGroupRestoreStatus {
	status := v1alpha1.ScalingGroupRestoreStatus{
		SuspendedProcesses: slices.Clone(j.Suspended), ProtectedInstances: slices.Clone(j.Protected),
		Message: j.Overdue, Journal: runtime.RawExtension{Raw: encode(j)},
	}
	if j.MaxSize != nil {
		status.OriginalMaxSize = new(j.MaxSize.Original)
	}
	for _, k := range j.Kept {
		status.KeptInstances = append(status.KeptInstances, k.Instance)
	}
	return status
}
