package controlplane

import (
	"context"
	"crypto/sha256"
	_ "embed" // for the multi-call module
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/sandbox/process"
)

const (
	condaVersion = "1.34"
	// sourceVersion must be the k8s.io/kubernetes version in multicall/go.mod.txt.
	sourceVersion = "v1.37.2"
)

// These files end in .txt to keep them out of Berth's own module. "go install"
// would refuse that module if it had their replace directives.
var (
	//go:embed multicall/go.mod.txt
	multicallMod []byte
	//go:embed multicall/go.sum.txt
	multicallSum []byte
	//go:embed multicall/main.go.txt
	multicallMain []byte
)

func condaRecipe() recipe {
	return recipe{
		entry:    "conda-" + condaVersion,
		tools:    []string{"micromamba", "mamba", "conda"},
		announce: "Installing Kubernetes " + condaVersion + " and etcd from conda-forge (needed once)",
		make:     installFromConda,
	}
}

func installFromConda(ctx context.Context, tool, scratch, out, log string) error {
	return process.Run(ctx, process.Spec{
		Name: filepath.Base(tool),
		Path: tool,
		Args: []string{
			"create", "--yes", "--prefix", out, "--override-channels", "--channel", "conda-forge",
			// etcd can run without fsync from 3.4.10.
			"kubernetes-server=" + condaVersion, "etcd>=3.4.10",
		},
		// The archives are of no use afterwards, so they stay out of the user's package cache.
		Env: append(os.Environ(), "CONDA_PKGS_DIRS="+scratch),
		Dir: scratch,
		Log: log,
	})
}

func sourceRecipe() recipe {
	digest := sha256.Sum256(slices.Concat(multicallMod, multicallMain))
	return recipe{
		entry:    fmt.Sprintf("source-%s-%x", sourceVersion, digest[:4]),
		tools:    []string{"go"},
		announce: "Building Kubernetes " + sourceVersion + " and etcd from Go modules (needed once; about 15 CPU-minutes)",
		make:     buildFromSource,
	}
}

func buildFromSource(ctx context.Context, tool, scratch, out, log string) error {
	const binary = "controlplane"
	bin := filepath.Join(out, "bin")
	err := errors.Join(
		os.WriteFile(filepath.Join(scratch, "go.mod"), multicallMod, 0o600),
		os.WriteFile(filepath.Join(scratch, "go.sum"), multicallSum, 0o600),
		os.WriteFile(filepath.Join(scratch, "main.go"), multicallMain, 0o600),
		os.MkdirAll(bin, 0o750),
	)
	if err != nil {
		return fmt.Errorf("write the control plane's module: %w", err)
	}

	// Kubernetes derives its feature gates from the version that it was linked with.
	const stamp = " -X k8s.io/component-base/version."
	minor := strings.Split(sourceVersion, ".")[1]
	ldflags := "-s -w" + stamp + "gitVersion=" + sourceVersion + stamp + "gitMajor=1" + stamp + "gitMinor=" + minor
	err = process.Run(ctx, process.Spec{
		Name: "go build",
		Path: tool,
		// No flag here changes how packages compile, so Berth's own build shares Go's cache.
		Args: []string{"build", "-v", "-mod=readonly", "-buildvcs=false", "-ldflags", ldflags, "-o", filepath.Join(bin, binary), "."},
		Env:  append(os.Environ(), "GOWORK=off", "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH, "GOTMPDIR="+scratch),
		Dir:  scratch,
		Log:  log,
	})
	if err != nil {
		return err
	}
	for _, name := range programs {
		if err := os.Symlink(binary, filepath.Join(bin, name)); err != nil {
			return fmt.Errorf("link %s: %w", name, err)
		}
	}
	return nil
}

// lastLogLine shows what a tool is busy with, as a suffix for a progress line.
func lastLogLine(log string) string {
	data, _ := os.ReadFile(log) // Without a log there is nothing to show.
	text := strings.TrimSpace(string(data))
	if text == "" {
		return ""
	}
	return fmt.Sprintf(": %.90s", text[strings.LastIndexAny(text, "\r\n")+1:])
}
