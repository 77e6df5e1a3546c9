package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// outerNamespace is set for the copy of this program that runs in a new network
// namespace, and names the namespace that it came from.
const outerNamespace = "BERTH_BENCH_OUTER_NETNS"

func reExecuted() bool { return os.Getenv(outerNamespace) != "" }

// runIsolated runs this program again in a new network namespace. Upstream
// listens on fixed ports on all addresses, and by default asks the metadata service.
func runIsolated(ctx context.Context, args []string) error {
	current, errNamespace := os.Readlink("/proc/self/ns/net")
	self, errSelf := os.Executable()
	if err := errors.Join(errNamespace, errSelf); err != nil {
		return fmt.Errorf("prepare a network namespace for upstream: %w", err)
	}
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Env = append(os.Environ(), outerNamespace+"="+current)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGTERM}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	// The parent-death signal follows the thread that started the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("upstream runs only in a network namespace of its own, which takes CAP_SYS_ADMIN or unprivileged user namespaces: %w", err)
	}
	err := cmd.Wait()
	if err != nil && cmd.ProcessState.ExitCode() == 1 {
		return errReported
	}
	return err
}

// enterIsolation brings loopback up, since a new namespace starts with it down.
func enterIsolation() error {
	if err := checkIsolation(); err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("bring loopback up: %w", err)
	}
	defer func() { _ = unix.Close(socket) }()
	request, err := unix.NewIfreq("lo")
	if err == nil {
		request.SetUint16(unix.IFF_UP)
		err = unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
	}
	if err != nil {
		return fmt.Errorf("bring loopback up in upstream's network namespace: %w", err)
	}
	return nil
}

// checkIsolation fails unless this process has left the namespace that the
// benchmark began in, for one in which nothing but loopback is up.
func checkIsolation() error {
	current, errNamespace := os.Readlink("/proc/self/ns/net")
	interfaces, errInterfaces := net.Interfaces()
	if err := errors.Join(errNamespace, errInterfaces); err != nil {
		return fmt.Errorf("inspect the network namespace: %w", err)
	}
	return validateIsolation(os.Getenv(outerNamespace), current, interfaces)
}

func validateIsolation(outer, current string, interfaces []net.Interface) error {
	if outer == "" || outer == current {
		return errors.New("refusing to run upstream: this process has no network namespace of its own")
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("refusing to run upstream: interface %s is up", i.Name)
		}
	}
	return nil
}
