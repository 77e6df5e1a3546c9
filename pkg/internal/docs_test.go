package internal_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// withoutIndentation lets a page show a function's body without its leading tabs.
func withoutIndentation(code string) string {
	return "\n" + regexp.MustCompile(`(?m)^\t+`).ReplaceAllString(code, "")
}

func TestEachLibrarysSectionOfTheManualShowsCodeFromItsCompiledExamples(t *testing.T) {
	page, err := os.ReadFile("../../docs/libraries.md")
	if err != nil {
		t.Fatal(err)
	}
	files, err := filepath.Glob("../*/example_test.go")
	if err != nil || len(files) == 0 {
		t.Fatalf("found the examples %v: %v", files, err)
	}
	compiled := map[string]string{}
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		compiled[filepath.Base(filepath.Dir(file))] = withoutIndentation(string(source))
	}
	shown := map[string]bool{}
	for section := range strings.SplitSeq(string(page), "\n## ") {
		library, _, _ := strings.Cut(section, "\n")
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(section, -1) {
			shown[library] = true
			if !strings.Contains(compiled[library], withoutIndentation(block[1])) {
				t.Errorf("this code under %q is not in pkg/%s/example_test.go:\n%s", library, library, block[1])
			}
		}
	}
	for library := range compiled {
		if !shown[library] {
			t.Errorf("the page has no example under the heading %q", library)
		}
	}
}
