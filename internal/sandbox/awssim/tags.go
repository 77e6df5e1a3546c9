package awssim

import (
	"maps"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	maxTags           = 50
	maxTagKeyLength   = 128
	maxTagValueLength = 256
	maxTaggedAtOnce   = 1000
)

func checkTags(tags map[string]string) error {
	if len(tags) > maxTags {
		return apiError("TagLimitExceeded", "The maximum number of Tags for a resource has been reached.")
	}
	for key, value := range tags {
		if key == "" || utf8.RuneCountInString(key) > maxTagKeyLength {
			return invalidValue("A tag key has 1 to %d characters.", maxTagKeyLength)
		}
		if utf8.RuneCountInString(value) > maxTagValueLength {
			return invalidValue("A tag value has at most %d characters.", maxTagValueLength)
		}
	}
	return nil
}

func isReserved(key string) bool { return strings.HasPrefix(strings.ToLower(key), "aws:") }

// tags reads a list of tags. keyOnly holds the keys that came without a value.
func (r *request) tags(name string) (tags map[string]string, keyOnly map[string]bool) {
	tags, keyOnly = map[string]string{}, map[string]bool{}
	for i := 1; r.has(member(name, i) + ".Key"); i++ {
		key := r.get(member(name, i) + ".Key")
		if _, twice := tags[key]; twice {
			r.fail(invalidValue("Duplicate tag key '%s' specified.", key))
		}
		if isReserved(key) {
			r.fail(invalidValue("Tag keys starting with 'aws:' are reserved for internal use"))
		}
		tags[key], keyOnly[key] = r.get(member(name, i)+".Value"), !r.has(member(name, i)+".Value")
	}
	return tags, keyOnly
}

// tagsOnCreate reads the tags for a new resource, and enforces Options.RequiredTag.
func (s *Sim) tagsOnCreate(r *request, resourceType string) map[string]string {
	tags := map[string]string{}
	for i := 1; r.hasUnder(member("TagSpecification", i)); i++ {
		spec := member("TagSpecification", i)
		if got := r.get(spec + ".ResourceType"); got != resourceType {
			r.fail(invalidValue("'%s' is not a valid taggable resource type for this operation.", got))
		}
		more, _ := r.tags(spec + ".Tag")
		maps.Copy(tags, more)
	}
	if _, ok := tags[s.opts.RequiredTag]; !ok && s.opts.RequiredTag != "" {
		r.fail(apiError("UnauthorizedOperation", "You are not authorized to perform this operation. User: %s is not authorized to perform: ec2:%s",
			r.call.Caller, r.call.Action))
	}
	return tags
}

// retag edits the tags of all the resources, or of none.
func (s *Sim) retag(ids []string, edit func(map[string]string)) error {
	var commits []func()
	for _, id := range ids {
		tags, commit, err := s.draftTags(id)
		if err != nil {
			return err
		}
		edit(tags)
		if err := checkTags(tags); err != nil {
			return err
		}
		commits = append(commits, commit)
	}
	for _, commit := range commits {
		commit()
	}
	return nil
}

// draftTags returns a copy of a resource's tags, and a function that stores it.
func (s *Sim) draftTags(id string) (tags map[string]string, commit func(), err error) {
	switch {
	case strings.HasPrefix(id, eniID.prefix):
		e, err := s.findENI(id)
		if err != nil {
			return nil, nil, err
		}
		e = e.clone()
		return e.Tags, func() { s.putENI(id, e) }, nil
	case strings.HasPrefix(id, instanceID.prefix):
		return draftIn(s, s.instances, id, (*Instance).clone)
	case strings.HasPrefix(id, subnetID.prefix):
		return draftIn(s, s.subnets, id, (*Subnet).clone)
	case strings.HasPrefix(id, groupID.prefix):
		return draftIn(s, s.groups, id, (*Group).clone)
	}
	return nil, nil, apiError("InvalidID", "The ID '%s' is not valid, or its tags are not simulated", id)
}

func draftIn[T any](s *Sim, t *table[T], id string, clone func(*T) *T) (tags map[string]string, commit func(), err error) {
	record, err := t.find(id)
	if err != nil {
		return nil, nil, err
	}
	record = clone(record)
	return t.tags(record), func() {
		now := time.Now()
		t.put(id, record, now)
		s.journal = append(s.journal, Change{Time: now, ID: id, Action: s.action})
	}, nil
}

func (r *request) taggedResources() []string {
	r.required("ResourceId.1")
	ids := r.list("ResourceId")
	if len(ids) > maxTaggedAtOnce {
		r.fail(invalidValue("A request names at most %d resources.", maxTaggedAtOnce))
	}
	return ids
}

func (s *Sim) createTags(r *request) (reply, error) {
	ids := r.taggedResources()
	r.required("Tag.1.Key")
	added, _ := r.tags("Tag")
	if r.err != nil {
		return nil, r.err
	}
	return done, s.retag(ids, func(tags map[string]string) { maps.Copy(tags, added) })
}

// deleteTags deletes a tag that is given with a value only if it has that value, and with no tags
// given deletes all but AWS's own.
func (s *Sim) deleteTags(r *request) (reply, error) {
	ids := r.taggedResources()
	given, keyOnly := r.tags("Tag")
	if r.err != nil {
		return nil, r.err
	}
	return done, s.retag(ids, func(tags map[string]string) {
		maps.DeleteFunc(tags, func(key, value string) bool {
			want, named := given[key]
			return len(given) == 0 && !isReserved(key) || named && (keyOnly[key] || want == value)
		})
	})
}
