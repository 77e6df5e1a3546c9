// Package process runs the sandbox's child processes so that none outlives
// its parent, and gives them loopback ports and locked folders.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// Spec describes a child process.
type Spec struct {
	// Name is what errors call the process.
	Name string
	Path string
	Args []string
	// Env is the whole environment: nothing is inherited.
	Env []string
	Dir string
	// Log is the file to which both output streams are appended.
	Log string
}

// Process is a child process that is running or has run.
type Process struct {
	spec      Spec
	cmd       *exec.Cmd
	logOffset int64
	signalled atomic.Bool
	done      chan struct{}
	err       error
}

// Start runs the process in a group of its own, so that Ctrl-C in a terminal
// reaches only the parent, which can then stop its children in order.
//
// The group's leader is a shell that reads a pipe from this process and kills
// the group when the pipe closes, as it does even after kill -9. Unlike Linux's
// parent-death signal, that works on macOS, covers grandchildren, and does not
// depend on which thread started the child.
func Start(spec Spec) (*Process, error) {
	log, err := os.OpenFile(spec.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the log of %s: %w", spec.Name, err)
	}
	defer func() { _ = log.Close() }()
	offset, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, fmt.Errorf("open the log of %s: %w", spec.Name, err)
	}

	guard := exec.Command("/bin/sh", "-c", "trap '' HUP INT TERM; read -r line; kill -s KILL 0")
	guard.Env = []string{}
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the guard of %s: %w", spec.Name, err)
	}
	endGroup := func() {
		_ = lifeline.Close()
		_ = guard.Wait() // It ends by killing itself.
	}

	cmd := exec.Command(spec.Path, spec.Args...)
	cmd.Env = append([]string{}, spec.Env...) // A nil Env would inherit.
	cmd.Dir = spec.Dir
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
	if err := cmd.Start(); err != nil {
		endGroup()
		return nil, fmt.Errorf("start %s: %w", spec.Name, err)
	}

	p := &Process{spec: spec, cmd: cmd, logOffset: offset, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		endGroup()
		close(p.done)
	}()
	return p, nil
}

// Run starts the process and waits for it to succeed. Cancelling ctx kills it.
func Run(ctx context.Context, spec Spec) error {
	p, err := Start(spec)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		p.Kill()
		return context.Cause(ctx)
	case <-p.done:
		if p.err != nil {
			return p.Obituary()
		}
		return nil
	}
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Signalled reports whether Stop or Kill was called, so that an end is expected.
func (p *Process) Signalled() bool { return p.signalled.Load() }

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	p.signalled.Store(true)
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.done
}

// Stop sends SIGTERM and waits, and kills the process if ctx ends first. It
// returns nil if the process exited with status 0.
func (p *Process) Stop(ctx context.Context) error {
	p.signalled.Store(true)
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // It fails only if the process has ended.
	select {
	case <-p.done:
		if p.err != nil {
			return p.Obituary()
		}
		return nil
	case <-ctx.Done():
		p.Kill()
		return fmt.Errorf("%s was killed because it outlasted SIGTERM: %w", p.spec.Name, context.Cause(ctx))
	}
}

// Obituary waits for the process to end, and returns an error with its exit
// status and the last lines of its log. The error matches ErrPortTaken if the
// log says that a port was in use.
func (p *Process) Obituary() error {
	<-p.done
	tail := p.tail()
	err := fmt.Errorf("%s ended (%s); the end of %s:\n%s", p.spec.Name, p.cmd.ProcessState, p.spec.Log, lastLines(tail))
	// Another program's failure reaches us only as text.
	if bytes.Contains(tail, []byte(syscall.EADDRINUSE.Error())) {
		return errors.Join(ErrPortTaken, err)
	}
	return err
}

// WaitReady calls probe until it succeeds, the process ends or ctx does.
func (p *Process) WaitReady(ctx context.Context, probe func(context.Context) error) error {
	tick := time.NewTicker(50 * time.Millisecond)
	defer tick.Stop()
	for {
		probeCtx, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := probe(probeCtx)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return p.Obituary()
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w (last answer: %w); its log is %s", p.spec.Name, context.Cause(ctx), err, p.spec.Log)
		case <-tick.C:
		}
	}
}

// tail returns the last few kilobytes that this run wrote to the log.
func (p *Process) tail() []byte {
	const size = 16 << 10
	f, err := os.Open(p.spec.Log)
	if err != nil {
		return []byte(err.Error())
	}
	defer func() { _ = f.Close() }()
	end, _ := f.Seek(0, io.SeekEnd)
	data, _ := io.ReadAll(io.NewSectionReader(f, max(p.logOffset, end-size), size))
	return data
}

func lastLines(data []byte) string {
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return "    " + strings.Join(lines[max(0, len(lines)-15):], "\n    ")
}

// Probe succeeds if a GET of url is answered with 200 and a body that contains want.
func Probe(ctx context.Context, client *http.Client, url, want string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK || !bytes.Contains(body, []byte(want)) {
		return fmt.Errorf("%s answered %s: %.300s", url, response.Status, body)
	}
	return nil
}
