package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"time"
)

// timestamp is used for every time in a release, to make it reproducible. It is
// not the Unix epoch, because GNU tar warns about that.
var timestamp = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// file is a regular file, a symbolic link if it has a target, or a folder if its name ends in a slash.
type file struct {
	name   string
	data   []byte
	target string
	// mode defaults to 0644.
	mode int64
}

// under returns a copy of the files with dir prefixed to their names.
func under(dir string, files []file) []file {
	files = slices.Clone(files)
	for i := range files {
		files[i].name = path.Join(dir, files[i].name)
	}
	return files
}

func readFiles(root fs.FS, names ...string) ([]file, error) {
	var files []file
	for _, name := range names {
		data, err := fs.ReadFile(root, name)
		if err != nil {
			return nil, err
		}
		files = append(files, file{name: name, data: data})
	}
	return files, nil
}

// readTree reads every file under root, except the files and folders for which
// skip returns true.
func readTree(root fs.FS, skip func(name string, isDir bool) bool) ([]file, error) {
	var names []string
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		switch skipped := skip(name, entry.IsDir()); {
		case skipped && entry.IsDir():
			return fs.SkipDir
		case !skipped && !entry.IsDir():
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return readFiles(root, names...)
}

func writeTar(w io.Writer, files []file) error {
	archive := tar.NewWriter(w)
	for _, f := range files {
		// The writer takes a name that ends in a slash for a folder.
		header := &tar.Header{Name: f.name, Size: int64(len(f.data)), Mode: cmp.Or(f.mode, 0o644), ModTime: timestamp}
		if f.target != "" {
			header.Typeflag, header.Linkname = tar.TypeSymlink, f.target
		}
		err := archive.WriteHeader(header)
		if err == nil {
			_, err = archive.Write(f.data)
		}
		if err != nil {
			return fmt.Errorf("archive %s: %w", f.name, err)
		}
	}
	return archive.Close()
}

func tarGzip(files []file) ([]byte, error) {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	err := errors.Join(writeTar(compressed, files), compressed.Close())
	return out.Bytes(), err
}
