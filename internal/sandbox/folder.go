package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/berth-k8s/berth/internal/sandbox/process"
)

// marker is the first text in the env file and the README that a sandbox
// writes. A later sandbox looks for it before deleting anything, so that it
// never deletes the user's own files.
const marker = "# Written by berth sandbox."

// plainWord matches text that a shell neither splits nor expands.
var plainWord = regexp.MustCompile(`^[\w/.+@-]+$`)

// folder is the directory given as Options.Dir. Within it, the sandbox owns
// only the file env and the directory berth-sandbox.
type folder struct {
	env, state, logs string
	// plainState is a path to the state directory that needs no quoting in a
	// shell. It is a symbolic link if the real path would need quoting.
	plainState string
	cleanUp    []func()
}

// claimFolder locks dir and clears what an earlier sandbox left there. An
// empty dir stands for a temporary folder.
func claimFolder(dir string) (*folder, error) {
	f := &folder{}
	if err := f.claim(dir); err != nil {
		f.release()
		return nil, err
	}
	return f, nil
}

func (f *folder) claim(dir string) (err error) {
	if dir == "" {
		if dir, err = f.temporary(os.TempDir()); err != nil {
			return err
		}
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return fmt.Errorf("resolve the sandbox's folder: %w", err)
	}
	if strings.ContainsRune(dir, filepath.ListSeparator) {
		return fmt.Errorf("cannot use %q: KUBECONFIG cannot name a path that contains %q", dir, filepath.ListSeparator)
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return fmt.Errorf("create the sandbox's folder: %w", err)
	}
	unlock, err := process.TryLock(dir)
	if errors.Is(err, process.ErrLocked) {
		return fmt.Errorf("another sandbox is using %q; stop it or choose another folder", dir)
	} else if err != nil {
		return err
	}
	f.onRelease(unlock)

	root := filepath.Join(dir, "berth-sandbox")
	readme := filepath.Join(root, "README")
	f.env, f.state, f.logs = filepath.Join(dir, "env"), filepath.Join(root, "state"), filepath.Join(root, "logs")
	if err := errors.Join(oursOrAbsent(f.env, f.env), oursOrAbsent(root, readme)); err != nil {
		return err
	}
	err = errors.Join(
		os.RemoveAll(f.env), os.RemoveAll(f.state), os.RemoveAll(f.logs),
		os.MkdirAll(root, 0o700),
		os.WriteFile(readme, []byte(marker+" Each start clears state/ and logs/.\n"), 0o600),
		os.Mkdir(f.state, 0o700), os.Mkdir(f.logs, 0o700),
	)
	if err != nil {
		return fmt.Errorf("prepare the sandbox's folder: %w", err)
	}
	f.onRelease(func() { _ = os.RemoveAll(f.state) })
	return f.makePlainState()
}

// oursOrAbsent returns an error if path exists and no sandbox made it. The file
// named by proof shows that a sandbox did, if it starts with the marker.
func oursOrAbsent(path, proof string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) || marked(proof) {
		return nil
	}
	return fmt.Errorf("%q exists and no sandbox made it; move it or choose another folder", path)
}

func marked(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	data, err := os.ReadFile(path)
	return err == nil && bytes.HasPrefix(data, []byte(marker))
}

// makePlainState sets plainState, and creates a symbolic link in a temporary
// directory if one is needed. Users expand $SANDBOX_CONTROLLER_FLAGS without
// quotes, so a space in one of its paths would split that flag in two.
func (f *folder) makePlainState() error {
	if plainWord.MatchString(f.state) {
		f.plainState = f.state
		return nil
	}
	parent := os.TempDir()
	if !plainWord.MatchString(parent) || !filepath.IsAbs(parent) {
		parent = "/tmp"
	}
	dir, err := f.temporary(parent)
	if err != nil {
		return err
	}
	f.plainState = filepath.Join(dir, "state")
	if err := os.Symlink(f.state, f.plainState); err != nil {
		return fmt.Errorf("link to the sandbox's folder: %w", err)
	}
	return nil
}

func (f *folder) temporary(parent string) (string, error) {
	dir, err := os.MkdirTemp(parent, "berth-")
	if err != nil {
		return "", fmt.Errorf("create a temporary folder: %w", err)
	}
	f.onRelease(func() { _ = os.RemoveAll(dir) })
	return dir, nil
}

// writeEnv writes the env file atomically, so that a shell never reads half of
// it. Each variable is "NAME=value".
func (f *folder) writeEnv(unset, variables []string) error {
	var text strings.Builder
	text.WriteString(marker + " Source it in a shell.\n")
	text.WriteString("unset " + strings.Join(unset, " ") + "\n")
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		text.WriteString("export " + name + "=" + ShellQuote(value) + "\n")
	}
	draft := filepath.Join(f.state, "env")
	err := os.WriteFile(draft, []byte(text.String()), 0o600)
	if err == nil {
		err = os.Rename(draft, f.env)
	}
	if err != nil {
		return fmt.Errorf("write the env file: %w", err)
	}
	return nil
}

func (f *folder) removeEnv() {
	if marked(f.env) {
		_ = os.Remove(f.env)
	}
}

func (f *folder) onRelease(step func()) { f.cleanUp = append([]func(){step}, f.cleanUp...) }

func (f *folder) release() {
	for _, step := range f.cleanUp {
		step()
	}
}

// ShellQuote returns text as one word of a POSIX shell.
func ShellQuote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
