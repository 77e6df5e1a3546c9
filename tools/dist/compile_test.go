package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
)

func TestABinaryThatLostItsVersionIsRefused(t *testing.T) {
	for script, good := range map[string]bool{
		"echo berth v1.2.3 linux/amd64": true,
		"echo berth v1.2.30":            false,
		"echo berth '(devel)'":          false,
		"echo v1.2.3; exit 1":           false,
	} {
		binary := filepath.Join(t.TempDir(), "berth")
		must(0, os.WriteFile(binary, []byte("#!/bin/sh\n"+script), 0o755))
		if err := checkVersion(binary, "v1.2.3"); (err == nil) != good {
			t.Errorf("%s: %v", script, err)
		}
	}
}

func TestEveryModuleInTheBinaryHasItsLicence(t *testing.T) {
	found := map[string]bool{}
	for _, f := range must(licencesOfDependencies("../..", platform{runtime.GOOS, runtime.GOARCH}, fullBuild)) {
		found[f.name] = len(f.data) > 0
	}
	for _, name := range []string{"golang.org/x/sys/LICENSE", "k8s.io/client-go/LICENSE", "github.com/aws/aws-sdk-go-v2/NOTICE.txt"} {
		if !found[name] {
			t.Errorf("%s is missing", name)
		}
	}
	if _, err := licencesOf("example.com/m", fstest.MapFS{"license.go": {}}); err == nil || !strings.Contains(err.Error(), "example.com/m") {
		t.Errorf("a module without a licence gives %v", err)
	}
}

func TestOnlyTheImagesBinaryLacksTheSandbox(t *testing.T) {
	for v, want := range map[variant]bool{fullBuild: true, imageBuild: false} {
		packages := must(goCommand("../..", platform{"linux", "amd64"}, "list", "-tags="+string(v), "-deps", mainPackage))
		same(t, "the sandbox is in a build with tags "+string(v), strings.Contains(packages, "/berth/internal/sandbox"), want)
	}
}
