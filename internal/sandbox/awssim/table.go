package awssim

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// schema says how a kind of resource is filtered.
type schema[T any] struct {
	kind idKind
	// fields maps a filter's name to the record's values for it.
	fields map[string]func(*T) []string
	// indexed lists the fields worth an index. Tags always have one.
	indexed []string
	tags    func(*T) map[string]string
}

// table keeps every version of every record, in order of creation.
type table[T any] struct {
	schema[T]
	rows []*row[T]
	byID map[string]*row[T]
	live int
	// index maps a filter value to the rows that had it in any version, in order
	// of creation. It can therefore serve stale reads, but each row that it
	// yields must still be matched against the filters.
	index map[indexKey][]*row[T]
}

type indexKey struct{ filter, value string }

type row[T any] struct {
	id       string
	position int
	versions []version[T]
}

type version[T any] struct {
	since  time.Time
	record *T // nil once deleted
}

func newTable[T any](s schema[T]) *table[T] {
	return &table[T]{schema: s, byID: map[string]*row[T]{}, index: map[indexKey][]*row[T]{}}
}

func (r *row[T]) latest() *T {
	if r == nil || len(r.versions) == 0 {
		return nil
	}
	return r.versions[len(r.versions)-1].record
}

func (r *row[T]) at(t time.Time) *T {
	for _, v := range slices.Backward(r.versions) {
		if !v.since.After(t) {
			return v.record
		}
	}
	return nil
}

func (t *table[T]) get(id string) *T { return t.byID[id].latest() }

func (t *table[T]) find(id string) (*T, error) {
	if record := t.get(id); record != nil {
		return record, nil
	}
	return nil, t.kind.missing(id)
}

func (t *table[T]) put(id string, record *T, now time.Time) {
	r := t.byID[id]
	if r == nil {
		r = &row[T]{id: id, position: len(t.rows)}
		t.rows, t.byID[id] = append(t.rows, r), r
	}
	if r.latest() != nil {
		t.live--
	}
	r.versions = append(r.versions, version[T]{now, record})
	if record == nil {
		return
	}
	t.live++
	for _, name := range t.indexed {
		for _, value := range t.fields[name](record) {
			t.addToIndex(indexKey{name, value}, r)
		}
	}
	for key, value := range t.tags(record) {
		t.addToIndex(indexKey{tagFilter + key, value}, r)
		t.addToIndex(indexKey{tagKeyFilter, key}, r)
	}
}

// addToIndex adds a row to the index under key, keeping the rows in order of
// creation.
func (t *table[T]) addToIndex(key indexKey, r *row[T]) {
	rows := t.index[key]
	if len(rows) == 0 || rows[len(rows)-1].position < r.position {
		t.index[key] = append(rows, r)
	} else if i, found := search(rows, r.position); !found {
		t.index[key] = slices.Insert(rows, i, r)
	}
}

func search[T any](rows []*row[T], position int) (int, bool) {
	return slices.BinarySearchFunc(rows, position, func(r *row[T], p int) int { return cmp.Compare(r.position, p) })
}

// candidates yields rows in order, starting at position from. It uses the most
// selective index, so it yields every row that matches the filters and possibly
// others.
func (t *table[T]) candidates(filters []filter, from int) iter.Seq[*row[T]] {
	best, fewest := [][]*row[T]{t.rows}, len(t.rows)
	for _, f := range filters {
		if f.pattern != nil || !f.onTags() && !slices.Contains(t.indexed, f.name) {
			continue
		}
		var lists [][]*row[T]
		n := 0
		for value := range f.values {
			rows := t.index[indexKey{f.name, value}]
			lists, n = append(lists, rows), n+len(rows)
		}
		if n < fewest {
			best, fewest = lists, n
		}
	}
	for i, rows := range best {
		start, _ := search(rows, from)
		best[i] = rows[start:]
	}
	return merge(best)
}

// merge yields the union of ordered lists, in order, using them up.
func merge[T any](lists [][]*row[T]) iter.Seq[*row[T]] {
	return func(yield func(*row[T]) bool) {
		for {
			var next *row[T]
			for _, rows := range lists {
				if len(rows) > 0 && (next == nil || rows[0].position < next.position) {
					next = rows[0]
				}
			}
			if next == nil || !yield(next) {
				return
			}
			for i, rows := range lists {
				if len(rows) > 0 && rows[0] == next {
					lists[i] = rows[1:]
				}
			}
		}
	}
}

// current returns copies of the records that exist now.
func (t *table[T]) current(clone func(*T) *T) []T {
	records := make([]T, 0, t.live)
	for _, r := range t.rows {
		if record := r.latest(); record != nil {
			records = append(records, *clone(record))
		}
	}
	return records
}
