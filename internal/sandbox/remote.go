package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// How a command in another shell reaches a running sandbox.

// AddressVariable is where the env file keeps the address for [InterruptAt].
const AddressVariable = "SANDBOX_ADDRESS"

const (
	interruptPath = "/sandbox/interrupt"
	maxRemoteBody = 1 << 16
)

// serve handles the simulator's port. It answers requests from [InterruptAt]
// itself, and passes all others to the AWS simulator.
func (s *Sandbox) serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != interruptPath || r.Method != http.MethodPost {
		s.AWS.ServeHTTP(w, r)
		return
	}
	var (
		i       Interruption
		outcome string
	)
	err := json.NewDecoder(io.LimitReader(r.Body, maxRemoteBody)).Decode(&i)
	if err == nil {
		outcome, err = s.Interrupt(i)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, outcome) // A client that has left needs no reply.
}

// InterruptAt calls [Sandbox.Interrupt] on a sandbox that runs in another
// process. It refuses any address that is not on loopback.
func InterruptAt(ctx context.Context, address string, i Interruption) (string, error) {
	if at, err := netip.ParseAddrPort(address); err != nil || !at.Addr().IsLoopback() {
		return "", fmt.Errorf("%s does not name a sandbox; start one with berth sandbox --dir DIR --interruptions, and source DIR/env", AddressVariable)
	}
	body, _ := json.Marshal(i) // Plain data always encodes.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+interruptPath, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	direct := &http.Client{
		Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	reply, err := direct.Do(request)
	if err != nil {
		return "", fmt.Errorf("no sandbox answers at %s; if it has been started again, source its env file again: %w", address, errors.Unwrap(err))
	}
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(io.LimitReader(reply.Body, maxRemoteBody))
	switch {
	case err != nil:
		return "", fmt.Errorf("read the sandbox's answer: %w", err)
	case reply.StatusCode == http.StatusUnprocessableEntity:
		return "", errors.New(strings.TrimSpace(string(text)))
	case reply.StatusCode != http.StatusOK:
		return "", fmt.Errorf("what listens at %s is no sandbox: it answers %s", address, reply.Status)
	}
	return string(text), nil
}
