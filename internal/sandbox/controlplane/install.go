package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/berth-k8s/berth/internal/sandbox/process"
)

const (
	etcd              = "etcd"
	apiServer         = "kube-apiserver"
	scheduler         = "kube-scheduler"
	controllerManager = "kube-controller-manager"
)

var programs = []string{etcd, apiServer, scheduler, controllerManager}

// recipe is one way to install the control plane's programs: from conda-forge
// or from source.
type recipe struct {
	// entry names the result's folder in the cache.
	entry string
	// tools are the commands that can follow the recipe; the first on PATH does.
	tools    []string
	announce string
	// make installs the programs in out/bin. It may leave temporary files in
	// scratch.
	make func(ctx context.Context, tool, scratch, out, log string) error
}

// Install returns a folder that holds etcd, kube-apiserver, kube-scheduler and
// kube-controller-manager. It tries KUBEBUILDER_ASSETS, the user's cache,
// conda-forge and a build from Go modules, in that order, and tells progress
// about anything slow. Any number of processes may call it at once.
func Install(ctx context.Context, progress io.Writer) (string, error) {
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" && holdsPrograms(assets) {
		return filepath.Abs(assets)
	}
	userCache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a cache folder for the control plane: %w", err)
	}
	cache := filepath.Join(userCache, "berth", "controlplane")
	recipes := []recipe{condaRecipe(), sourceRecipe()}
	if bin, ok := cached(cache, recipes); ok {
		return bin, nil
	}

	if err := os.MkdirAll(cache, 0o750); err != nil {
		return "", fmt.Errorf("create the control plane's cache folder: %w", err)
	}
	unlock, err := awaitLock(ctx, cache, progress)
	if err != nil {
		return "", err
	}
	defer unlock()
	if bin, ok := cached(cache, recipes); ok {
		return bin, nil
	}

	var failures []error
	for _, r := range recipes {
		tool, ok := firstOnPath(r.tools)
		if !ok {
			failures = append(failures, fmt.Errorf("none of %v is on PATH", r.tools))
			continue
		}
		err := r.install(ctx, tool, cache, progress)
		if err == nil {
			return filepath.Join(cache, r.entry, "bin"), nil
		}
		failures = append(failures, err)
		if ctx.Err() != nil {
			break
		}
		_, _ = fmt.Fprintf(progress, "  failed; see %s\n", filepath.Join(cache, r.entry+".log"))
	}
	return "", fmt.Errorf("install the control plane (or set KUBEBUILDER_ASSETS to a folder that holds %v):\n%w", programs, errors.Join(failures...))
}

// install runs the recipe in a staging folder and renames the result into
// place, so that the cache never holds a partial entry. The caller holds the
// cache's lock.
func (r recipe) install(ctx context.Context, tool, cache string, progress io.Writer) error {
	staging := filepath.Join(cache, "staging")
	scratch, out := filepath.Join(staging, "scratch"), filepath.Join(staging, "out")
	entry, log := filepath.Join(cache, r.entry), filepath.Join(cache, r.entry+".log")
	// A killed install leaves its staging folder, and a cache cleaner can leave part of an entry.
	if err := errors.Join(os.RemoveAll(staging), os.RemoveAll(entry), os.RemoveAll(log), os.MkdirAll(scratch, 0o750)); err != nil {
		return fmt.Errorf("prepare the cache folder: %w", err)
	}
	defer func() { _ = os.RemoveAll(staging) }()

	_, _ = fmt.Fprintf(progress, "%s\n  into %s\n", r.announce, entry)
	began := time.Now()
	result := make(chan error, 1)
	go func() { result <- r.make(ctx, tool, scratch, out, log) }()
	tick := time.NewTicker(30 * time.Second)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			_, _ = fmt.Fprintf(progress, "  still working after %s%s\n", time.Since(began).Round(time.Second), lastLogLine(log))
		case err := <-result:
			if err != nil {
				return err
			}
			if !holdsPrograms(filepath.Join(out, "bin")) {
				return fmt.Errorf("%s succeeded, but did not supply all of %v", tool, programs)
			}
			if err := os.Rename(out, entry); err != nil {
				return fmt.Errorf("move the control plane into the cache: %w", err)
			}
			_, _ = fmt.Fprintf(progress, "  done in %s\n", time.Since(began).Round(time.Second))
			return nil
		}
	}
}

func awaitLock(ctx context.Context, cache string, progress io.Writer) (unlock func(), err error) {
	for first := true; ; first = false {
		if unlock, err = process.TryLock(cache); !errors.Is(err, process.ErrLocked) {
			return unlock, err
		}
		if first {
			_, _ = fmt.Fprintln(progress, "Waiting for another process that is installing the control plane")
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for another install of the control plane: %w", context.Cause(ctx))
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func cached(cache string, recipes []recipe) (string, bool) {
	for _, r := range recipes {
		if bin := filepath.Join(cache, r.entry, "bin"); holdsPrograms(bin) {
			return bin, true
		}
	}
	return "", false
}

func holdsPrograms(dir string) bool {
	for _, name := range programs {
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
			return false
		}
	}
	return true
}

func firstOnPath(tools []string) (string, bool) {
	for _, tool := range tools {
		if path, err := exec.LookPath(tool); err == nil {
			return path, true
		}
	}
	return "", false
}
