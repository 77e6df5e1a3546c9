package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

const (
	mainPackage     = "./cmd/berth"
	versionVariable = "github.com/berth-k8s/berth/internal/version.release"
)

// variant is a way to build Berth. Its value is the build tags.
type variant string

const (
	// fullBuild is the full binary, the same as go install builds.
	fullBuild variant = ""
	// imageBuild has no sandbox and no demo.
	imageBuild variant = "nosandbox"
)

// program is Berth for one platform.
type program struct {
	binary []byte
	// licences are those of the modules in the binary, each under its module's path.
	licences []file
}

func compile(source, version string, p platform, v variant) (program, error) {
	dir, err := os.MkdirTemp("", "berth-dist-")
	if err != nil {
		return program{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	output := filepath.Join(dir, "berth")

	// The linker drops DWARF, so the compiler need not spend time on it.
	_, err = goCommand(source, p, "build", "-tags="+string(v), "-trimpath", "-buildvcs=false", "-gcflags=all=-dwarf=false",
		"-ldflags=-s -w -X "+versionVariable+"="+version, "-o", output, mainPackage)
	if err != nil {
		return program{}, err
	}
	if p == (platform{runtime.GOOS, runtime.GOARCH}) {
		if err := checkVersion(output, version); err != nil {
			return program{}, err
		}
	}
	binary, err := os.ReadFile(output)
	if err != nil {
		return program{}, err
	}
	licences, err := licencesOfDependencies(source, p, v)
	return program{binary, licences}, err
}

func goCommand(source string, p platform, args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = source, os.Stderr
	// Set each variable to a non-empty value, because an empty one would fall
	// back to the builder's "go env -w" settings.
	cmd.Env = append(os.Environ(), "GOOS="+p.os, "GOARCH="+p.arch, "CGO_ENABLED=0",
		"GOAMD64=v1", "GOARM64=v8.0", "GOFIPS140=off", "GOFLAGS=-mod=readonly", "GOWORK=off")
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", args[0], err)
	}
	return string(out), nil
}

// checkVersion runs the binary to check that it reports the version. The linker
// ignores a -X flag for a variable that does not exist.
func checkVersion(binary, version string) error {
	out, err := exec.Command(binary, "version").CombinedOutput()
	if err != nil {
		return fmt.Errorf("berth version: %w: %s", err, bytes.TrimSpace(out))
	}
	if !slices.Contains(strings.Fields(string(out)), version) {
		return fmt.Errorf("berth version says %q, not %s: is %s still a variable?", bytes.TrimSpace(out), version, versionVariable)
	}
	return nil
}

func licencesOfDependencies(source string, p platform, v variant) ([]file, error) {
	// This lists modules only. Some installations of Go lack the standard
	// library's licence file, but the golang.org/x modules have the same text.
	const format = "{{with .Module}}{{if not .Main}}{{.Path}}\t{{.Dir}}{{end}}{{end}}"
	out, err := goCommand(source, p, "list", "-tags="+string(v), "-deps", "-f", format, mainPackage)
	if err != nil {
		return nil, err
	}
	var all []file
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(out))) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), "\t")
		found, err := licencesOf(module, os.DirFS(dir))
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

var licenceName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)([-_.].*)?$`)

func licencesOf(module string, root fs.FS) ([]file, error) {
	entries, err := fs.ReadDir(root, ".")
	if err != nil {
		return nil, fmt.Errorf("list module %s: %w", module, err)
	}
	var found []file
	for _, entry := range entries {
		if entry.IsDir() || path.Ext(entry.Name()) == ".go" || !licenceName.MatchString(entry.Name()) {
			continue
		}
		data, err := fs.ReadFile(root, entry.Name())
		if err != nil {
			return nil, fmt.Errorf("read the licence of %s: %w", module, err)
		}
		found = append(found, file{name: path.Join(module, entry.Name()), data: data})
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("module %s has no licence file", module)
	}
	return found, nil
}
