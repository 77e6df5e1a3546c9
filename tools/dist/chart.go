package main

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// packChart does what "helm package --version --app-version" does, but needs no
// Helm and uses fixed timestamps, so the result is reproducible.
func packChart(source fs.FS, version string) (file, error) {
	root, err := fs.Sub(source, "charts/berth")
	if err != nil {
		return file{}, err
	}
	ignore, err := readHelmIgnore(root)
	if err != nil {
		return file{}, err
	}
	files, err := readTree(root, ignore.matches)
	if err != nil {
		return file{}, err
	}
	i := slices.IndexFunc(files, func(f file) bool { return f.name == "Chart.yaml" })
	if i < 0 {
		return file{}, fmt.Errorf("its Chart.yaml: %w", fs.ErrNotExist)
	}
	metadata := map[string]any{}
	if err := yaml.Unmarshal(files[i].data, &metadata); err != nil {
		return file{}, fmt.Errorf("its Chart.yaml: %w", err)
	}
	// The chart's version has no leading v. appVersion keeps it, because it is
	// the image's tag.
	chartVersion := strings.TrimPrefix(version, "v")
	metadata["version"], metadata["appVersion"] = chartVersion, version
	if files[i].data, err = yaml.Marshal(metadata); err != nil {
		return file{}, err
	}
	data, err := tarGzip(under("berth", files))
	return file{name: "berth-" + chartVersion + ".tgz", data: data}, err
}

// helmIgnore holds the patterns of a .helmignore.
type helmIgnore []string

func readHelmIgnore(root fs.FS) (helmIgnore, error) {
	text, err := fs.ReadFile(root, ".helmignore")
	if err != nil {
		return nil, err
	}
	// Always skip hidden files. Editors and file managers leave them behind, so
	// the chart would differ between checkouts.
	patterns := helmIgnore{".*"}
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if _, err := path.Match(line, ""); err != nil || line[0] == '!' || strings.Contains(line, "**") {
			return nil, fmt.Errorf(".helmignore: %q is not a plain glob", line)
		}
		patterns = append(patterns, line)
	}
	return patterns, nil
}

func (h helmIgnore) matches(name string, isDir bool) bool {
	return slices.ContainsFunc(h, func(pattern string) bool {
		pattern, dirOnly := strings.CutSuffix(pattern, "/")
		subject := name
		if !strings.Contains(pattern, "/") {
			subject = path.Base(name)
		}
		matched, _ := path.Match(strings.TrimPrefix(pattern, "/"), subject) // Checked as it was read.
		return matched && (isDir || !dirOnly)
	})
}
