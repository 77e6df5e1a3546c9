package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

var (
	// runDir holds this process's link to the binary. Only Main sets it.
	runDir    string
	buildOnce = sync.OnceValues(build)
)

// Main runs a package's tests. Call it from TestMain.
func Main(m *testing.M) int {
	log.SetLogger(logr.Discard())
	var err error
	if runDir, err = os.MkdirTemp("", "berth-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() { _ = os.RemoveAll(runDir) }()
	return m.Run()
}

// Binary returns the path of berth, built with the race detector if the test was.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := buildOnce()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// build compiles berth into bin/e2e, under a file lock. The path is the same
// for every test package, so the go command finds the binary up to date for all
// but the first.
func build() (string, error) {
	if runDir == "" {
		return "", errors.New("TestMain must call harness.Main")
	}
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	if err := dependOnSources(root); err != nil {
		return "", err
	}
	shared, args := filepath.Join(root, "bin", "e2e", "berth"), []string{"build", "-buildvcs=false"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		shared, args = shared+"-race", append(args, "-race")
	}
	if err := os.MkdirAll(filepath.Dir(shared), 0o750); err != nil {
		return "", err
	}
	lock, err := os.OpenFile(shared+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("wait for another build: %w", err)
	}
	cmd := exec.Command("go", append(args, "-o", shared, "./cmd/berth")...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build berth: %w\n%s", err, out)
	}
	return keep(shared, filepath.Join(runDir, "berth"))
}

// keep hard-links or copies the shared binary to this run's own path, so that
// another package's build cannot replace it during the tests.
func keep(shared, own string) (string, error) {
	if os.Link(shared, own) == nil {
		return own, nil
	}
	data, err := os.ReadFile(shared)
	if err != nil {
		return "", err
	}
	return own, os.WriteFile(own, data, 0o700)
}

// dependOnSources reads the directories of berth's source. The go command
// records what a test reads and keys its cached result on that. Without this it
// would report a cached pass after the controller had changed.
func dependOnSources(root string) error {
	_, err := os.Stat(filepath.Join(root, "go.mod"))
	for _, dir := range []string{"api", "charts", "cmd", "internal", "pkg"} {
		err = errors.Join(err, filepath.WalkDir(filepath.Join(root, dir), func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
	return err
}
