package awssim

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"strings"
	"sync"
)

// compressFrom is the smallest response, in bytes, that is gzipped for a client
// that accepts it. Captured responses show that EC2 compresses large ones, but
// the threshold is a guess.
const compressFrom = 2048

var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func (resp *response) compressFor(r *http.Request) {
	if len(resp.body) < compressFrom {
		return
	}
	resp.header.Set("Vary", "accept-encoding")
	if !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		return
	}
	var packed bytes.Buffer
	w := compressors.Get().(*gzip.Writer)
	defer compressors.Put(w)
	w.Reset(&packed)
	_, _ = w.Write(resp.body) // a bytes.Buffer does not fail
	_ = w.Close()
	resp.header.Set("Content-Encoding", "gzip")
	resp.body = packed.Bytes()
}
