package worker

import "time"

// This file is the pool's bookkeeping. Every function in it that has a *Pool receiver, except
// timerFired, must be called with Pool.mu held.
//
// The pool does not use client-go's queue. It must be able to cancel a retry, to name the delayed
// jobs that shutdown drops, and to hold jobs that cannot be map keys. That queue can do none of these.

// entry is the state of one job, from its first submission until it is neither ready, running nor delayed.
type entry[J any] struct {
	job J
	// warmPoolKey is set if the entry is in Pool.byWarmPoolKey, and inByJob if it is in Pool.byJob.
	// A job that cannot be a map key is in neither, and so merges with nothing.
	warmPoolKey *warmPoolKey
	inByJob     bool
	// ready means that the job is due to run. A job that is submitted while it runs is both ready and running.
	ready, running bool
	// next is the following entry in Pool.runnable.
	next *entry[J]
	// history is nil unless the last run asked for another.
	history *history
	// delay is nil unless a timer will make the job ready.
	delay *delay
}

// delay is a run that is scheduled for later.
type delay struct {
	timer *time.Timer
	due   time.Time
	// submitted means that SubmitAfter asked for this run, so it happens even if the job runs
	// sooner. A retry or a requeue is cancelled by an earlier run.
	submitted bool
}

// fifo is a linked list of entries, oldest first.
type fifo[J any] struct{ first, last *entry[J] }

func (f *fifo[J]) push(e *entry[J]) {
	if f.first == nil {
		f.first = e
	} else {
		f.last.next = e
	}
	f.last = e
}

// pop must not be called on an empty list.
func (f *fifo[J]) pop() *entry[J] {
	e := f.first
	if f.first, e.next = e.next, nil; f.first == nil {
		f.last = nil
	}
	return e
}

// entryFor returns the entry that a job merges into, and creates it if there is none.
func (p *Pool[J]) entryFor(job J) *entry[J] {
	if key := warmPoolKeyOf(job); key != nil {
		e := p.byWarmPoolKey[*key]
		if e == nil {
			e = &entry[J]{warmPoolKey: key}
			p.byWarmPoolKey[*key] = e
		}
		// The newer pointer is used, because a handler may have changed what the older one points to.
		if !e.ready {
			e.job = job
		}
		return e
	}
	if !canBeMapKey(job) {
		return &entry[J]{job: job}
	}
	e := p.byJob[job]
	if e == nil {
		e = &entry[J]{job: job, inByJob: true}
		p.byJob[job] = e
	}
	return e
}

func (p *Pool[J]) forget(e *entry[J]) {
	switch {
	case e.inByJob:
		delete(p.byJob, e.job)
	case e.warmPoolKey != nil:
		delete(p.byWarmPoolKey, *e.warmPoolKey)
	}
}

// makeReady has the job run as soon as a worker is free and no job that it must not overlap is ahead of it.
func (p *Pool[J]) makeReady(e *entry[J]) {
	if e.ready {
		return
	}
	e.ready = true
	p.readyCount++
	blocked := e.running
	if uid := podUID(e.job); uid != "" {
		line := p.byPod[uid]
		p.byPod[uid], blocked = append(line, e), len(line) > 0
	}
	if !blocked {
		p.offerToWorkers(e)
	}
}

func (p *Pool[J]) offerToWorkers(e *entry[J]) {
	p.runnable.push(e)
	p.wakeWorker.Signal()
}

// startNext waits for a runnable job and marks it as running. It returns nil once the pool has
// stopped and no job is runnable.
func (p *Pool[J]) startNext() *entry[J] {
	for p.runnable.first == nil {
		if p.stopped {
			return nil
		}
		p.wakeWorker.Wait()
	}
	e := p.runnable.pop()
	e.ready, e.running = false, true
	p.readyCount--
	if e.delay != nil && !e.delay.submitted {
		p.cancelDelay(e)
	}
	return e
}

// finish records the end of a run, and unblocks the job that was waiting for it, if any.
func (p *Pool[J]) finish(e *entry[J]) {
	e.running = false
	switch uid := podUID(e.job); {
	case uid != "" && len(p.byPod[uid]) == 1:
		delete(p.byPod, uid)
	case uid != "":
		p.byPod[uid] = p.byPod[uid][1:]
		p.offerToWorkers(p.byPod[uid][0])
	case e.ready:
		p.offerToWorkers(e)
	}
	if !e.ready && e.delay == nil {
		p.forget(e)
	}
}

// makeReadyAfter starts the job's timer, unless it already has one that fires sooner.
func (p *Pool[J]) makeReadyAfter(e *entry[J], after time.Duration, submitted bool) {
	d := &delay{due: time.Now().Add(after), submitted: submitted}
	if old := e.delay; old != nil {
		d.submitted = submitted || old.submitted
		if !d.due.Before(old.due) {
			old.submitted = d.submitted
			return
		}
		p.cancelDelay(e)
	}
	e.delay, p.delayed[e] = d, true
	d.timer = time.AfterFunc(after, func() { p.timerFired(e, d) })
}

func (p *Pool[J]) timerFired(e *entry[J], d *delay) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The delay may have been cancelled while this call waited for the lock. If the context
	// has ended, the delay stays in place so that stop reports the job as dropped.
	if e.delay == d && p.ctx.Err() == nil {
		p.cancelDelay(e)
		p.makeReady(e)
	}
}

func (p *Pool[J]) cancelDelay(e *entry[J]) {
	e.delay.timer.Stop()
	e.delay = nil
	delete(p.delayed, e)
}
