package awssim

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A service is one AWS API.
type service struct {
	name, namespace string
	actions         map[string]action
	// contentType is set for a JSON protocol. Otherwise the protocol is Query, with the envelopes success and failure.
	contentType string
	// queryCodes is set for a service that has moved from the Query protocol to
	// JSON, and still sends each error's old code in a header. It maps new codes
	// to old ones where they differ.
	queryCodes map[string]string
	// quick is set if a change takes no longer than a describe.
	quick bool
	// bucket, if set, is shared by all the actions.
	bucket bucket
	// The codes for a request that is throttled, unsigned, or signed by an expired session.
	throttled, unsigned, expired string
	success                      func(w *xmlWriter, action, requestID string, body reply)
	failure                      func(w *xmlWriter, requestID string, err *Error)
}

// effect says whether an action reads, creates or changes resources, which
// decides its latency.
type effect int

const (
	reads effect = iota
	creates
	changes
)

// action is one API action of a service.
type action struct {
	// run carries the action out, with the Sim's lock held. If it fails it has
	// changed nothing.
	run    func(*Sim, *request) (reply, error)
	effect effect
	// wait, if set, is called before run, without the lock. If the client cancels
	// during it, the call has no effect.
	wait func(*Sim, context.Context, *request)
	// accepts names the simulated parameters. Others are refused, never ignored.
	accepts string
	// unsigned is set for an action that needs no credentials.
	unsigned bool
	// bucket is unlimited when zero. unfiltered, if set, replaces it for a listing of everything.
	bucket, unfiltered bucket
}

// A reply writes a response's body. It runs without the lock, so it may only use immutable records.
type reply func(*xmlWriter)

func (l Latency) of(e effect) time.Duration {
	return [...]time.Duration{reads: l.Describe, creates: l.Create, changes: l.Change}[e]
}

type response struct {
	status int
	header http.Header
	body   []byte
}

// ServeHTTP answers API calls, and instance metadata requests under /latest/.
func (s *Sim) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resp := s.respond(r)
	if resp == nil {
		panic(http.ErrAbortHandler) // net/http's way to drop a connection
	}
	resp.compressFor(r)
	maps.Copy(w.Header(), resp.header)
	w.Header().Set("Content-Length", strconv.Itoa(len(resp.body)))
	w.WriteHeader(resp.status)
	_, _ = w.Write(resp.body) // a client that has left needs no reply
}

// RoundTrip serves a request for any host on the caller's goroutine, with no network, so that a real
// client works inside testing/synctest.
func (s *Sim) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer func() { _ = r.Body.Close() }()
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	resp := s.respond(r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	if resp == nil {
		return nil, &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
	}
	return &http.Response{
		Status:     fmt.Sprintf("%d %s", resp.status, http.StatusText(resp.status)),
		StatusCode: resp.status,
		Proto:      "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        resp.header,
		Body:          io.NopCloser(bytes.NewReader(resp.body)),
		ContentLength: int64(len(resp.body)),
		Request:       r,
	}, nil
}

// respond returns nil when the connection is to be dropped.
func (s *Sim) respond(r *http.Request) *response {
	if strings.HasPrefix(r.URL.Path, "/latest/") {
		return s.metadata(r)
	}
	svc, params, err := decode(r)
	call := s.logCall(svc, params, r.Header)
	var body reply
	if err == nil {
		body, err = s.dispatch(r.Context(), svc, call)
	}
	s.logOutcome(svc, call, err)
	if isDropped(err) {
		return nil
	}
	if err != nil && asError(err).page {
		return proxyPage(asError(err).Status)
	}

	requestID := fmt.Sprintf("00000000-0000-4000-8000-%012x", call.Seq)
	if svc.contentType != "" {
		return jsonResponse(svc, requestID, body, err)
	}
	resp := &response{status: http.StatusOK, header: http.Header{
		"Content-Type":     {"text/xml;charset=UTF-8"},
		"X-Amzn-Requestid": {requestID},
	}}
	w := newXMLWriter()
	if err != nil {
		resp.status = asError(err).status()
		svc.failure(w, requestID, asError(err))
	} else {
		w.root(call.Action+"Response", svc.namespace, func() { svc.success(w, call.Action, requestID, body) })
	}
	resp.body = w.buf.Bytes()
	return resp
}

// proxyPage is HTML as proxies write it, which is not well-formed XML.
func proxyPage(status int) *response {
	const page = "<!DOCTYPE html>\n<html><head><meta charset=utf-8><title>%[1]d %[2]s</title></head>\n<body><h1>%[1]d %[2]s</h1><hr>proxy</body></html>\n"
	return &response{status: status, header: http.Header{"Content-Type": {"text/html"}}, body: fmt.Appendf(nil, page, status, http.StatusText(status))}
}

// dispatch takes a call through each stage in turn: authentication, throttling
// and authorization, injected faults, latency, and the action itself.
func (s *Sim) dispatch(ctx context.Context, svc *service, call *Call) (reply, error) {
	act, ok := svc.actions[call.Action]
	if !ok {
		return nil, apiError("InvalidAction", "The action %s of %s is not simulated.", call.Action, svc.name)
	}
	latency, err := s.admit(svc, act, call)
	if err != nil {
		return nil, err
	}
	release, err := s.holdToken(call)
	if err != nil {
		return nil, err
	}
	defer release()
	if err := s.runFaults(ctx, call, false); err != nil {
		return nil, err
	}
	// A request that has reached AWS takes effect whether or not its client still waits.
	pause(ctx, latency/2)
	if act.wait != nil {
		if act.wait(s, ctx, &request{call: call}); ctx.Err() != nil {
			return nil, errDropped
		}
	}
	body, err := s.apply(act, call)
	if err == nil {
		err = s.runFaults(ctx, call, true)
	}
	if isDropped(err) {
		return nil, err
	}
	pause(ctx, latency-latency/2)
	if ctx.Err() != nil {
		return nil, errDropped
	}
	return body, err
}

// admit authenticates, throttles and authorizes a call, and returns how long it will take.
func (s *Sim) admit(svc *service, act action, call *Call) (time.Duration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if call.AccessKey == "" && !act.unsigned {
		return 0, apiError(svc.unsigned, "The request is not signed.")
	}
	if session, ok := s.sessions[call.AccessKey]; ok && time.Now().After(session.expires) {
		return 0, apiError(svc.expired, "The security token included in the request is expired")
	}
	if !s.takeToken(svc, act, call) {
		return 0, apiError(svc.throttled, "Request limit exceeded.")
	}
	latency := s.opts.latency().of(act.effect)
	if svc.quick {
		latency = s.opts.latency().Describe
	}
	return latency, s.authorize(svc, call, s.requiredActions(call))
}

// apply checks a call's parameter names and runs its action under the lock,
// unless it is a dry run or repeats a client token.
func (s *Sim) apply(act action, call *Call) (reply, error) {
	req := &request{call: call}
	if err := req.onlyHas(act.accepts); err != nil {
		return nil, err
	}
	if call.DryRun {
		return nil, apiError("DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance()
	s.action = call.Action
	defer func() { s.action = "" }()
	return s.once(req, func() (reply, error) {
		body, err := act.run(s, req)
		if err == nil && call.Change {
			call.Applied = true
			s.tally(call).Applied++
		}
		return body, err
	})
}

func pause(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}
