package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const checksumsName = "SHA256SUMS"

type release struct {
	source    fs.FS
	version   string
	platforms []platform
}

// assemble returns the release's files, the checksums last. Without a Linux platform there is no image.
func (r release) assemble(build func(platform, variant) (program, error)) ([]file, error) {
	// Do the quick steps first, so that their errors show before the slow builds.
	chart, err := packChart(r.source, r.version)
	if err != nil {
		return nil, fmt.Errorf("pack the chart: %w", err)
	}
	docs, err := readFiles(r.source, "LICENSE", "NOTICE", "README.md")
	if err != nil {
		return nil, err
	}

	files := []file{chart}
	var images []imageContents
	for _, p := range r.platforms {
		built, err := build(p, fullBuild)
		if err != nil {
			return nil, fmt.Errorf("build for %s: %w", p, err)
		}
		archive, err := r.packArchive(p, built.binary, slices.Concat(docs, under("licenses", built.licences)))
		if err != nil {
			return nil, fmt.Errorf("pack the archive for %s: %w", p, err)
		}
		files = append(files, archive)
		if p.os != "linux" {
			continue
		}
		if built, err = build(p, imageBuild); err != nil {
			return nil, fmt.Errorf("build the image's binary for %s: %w", p, err)
		}
		images = append(images, imageContents{p, built.binary, slices.Concat(docs, under("licenses", built.licences))})
	}
	if len(images) > 0 {
		image, err := packImage(r.version, images)
		if err != nil {
			return nil, fmt.Errorf("pack the image: %w", err)
		}
		files = append(files, image)
	}
	return append(files, checksums(files)), nil
}

func (r release) packArchive(p platform, binary []byte, docs []file) (file, error) {
	name := fmt.Sprintf("berth_%s_%s_%s", r.version, p.os, p.arch)
	data, err := tarGzip(under(name, append([]file{
		{name: "berth", data: binary, mode: 0o755},
		// kubectl looks on PATH for these two: the plugin, and its completion.
		{name: "kubectl-berth", target: "berth", mode: 0o755},
		{name: "kubectl_complete-berth", target: "berth", mode: 0o755},
	}, docs...)))
	return file{name: name + ".tar.gz", data: data}, err
}

func checksums(files []file) file {
	sums := file{name: checksumsName}
	for _, f := range files {
		sums.data = fmt.Appendf(sums.data, "%x  %s\n", sha256.Sum256(f.data), f.name)
	}
	return sums
}

// publish writes the files to dir. It first removes the files listed in an
// earlier release's SHA256SUMS there, and leaves any others alone.
func publish(dir string, files []file) error {
	earlier, err := os.ReadFile(filepath.Join(dir, checksumsName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for line := range strings.Lines(string(earlier)) {
		if _, name, ok := strings.Cut(strings.TrimSpace(line), "  "); ok && filepath.IsLocal(name) {
			if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, f := range files {
		if err := os.WriteFile(filepath.Join(dir, f.name), f.data, 0o644); err != nil {
			return err
		}
	}
	return nil
}
