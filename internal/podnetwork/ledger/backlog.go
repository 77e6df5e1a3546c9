package ledger

import "time"

// Backlog returns how many pods lack their annotation, and when the first of them arrived. Unlike Waiting, it includes
// pods whose slots are chosen but whose annotation has not been written yet.
func (b *slotTable[R]) Backlog() (pods int, since time.Time) {
	add := func(h *podState[R]) {
		if pods++; pods == 1 || h.arrived.Before(since) {
			since = h.arrived
		}
	}
	for _, h := range b.waiting {
		add(h)
	}
	for _, h := range b.pods {
		if h.pendingAnnotation != "" {
			add(h)
		}
	}
	return pods, since
}
