// Package nodecall makes the HTTP requests that a spec asks Berth to send to a
// node's own address: health checks and the pre-termination call.
package nodecall

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/input"
)

const (
	defaultTimeout = 10 * time.Second
	// readLimit bounds the headers and the body of an answer, each.
	readLimit = 64 << 10
	// shownLimit is how much of an answer a status shows.
	shownLimit = 120
)

// client uses no proxy and follows no redirect, so that nothing but the node is ever asked.
var client = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Transport: &http.Transport{
		DisableKeepAlives: true, MaxResponseHeaderBytes: readLimit,
		// The certificate is not verified: no authority issues one for a node's IP
		// address, and the request carries nothing secret.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	},
}

// awsServices is where EC2 serves instance metadata and credentials over IPv6. Over IPv4 they are link-local.
var awsServices = netip.MustParsePrefix("fd00:ec2::/32")

// Do makes one attempt at a call. It returns no error: a failure is reported as
// an answer that has not passed.
func Do(ctx context.Context, node *corev1.Node, method string, call v1alpha1.NodeCall) v1alpha1.NodeAnswer {
	answer := v1alpha1.NodeAnswer{Request: Describe(method, call)}
	address, err := addressOf(node)
	if err == nil {
		var target *url.URL
		if target, err = urlOf(call); err == nil {
			target.Host = netip.AddrPortFrom(address, uint16(call.Port)).String()
			answer.Request = method + " " + target.String()
			answer.Answer, answer.Passed, err = ask(ctx, method, target, call)
		}
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // The rest repeats the request.
	}
	if err != nil {
		answer.Answer = err.Error()
	}
	answer.Answer = shorten(answer.Answer)
	return answer
}

// ask sends one request, and reports whether the status code and the body are
// those that the call expects.
func ask(ctx context.Context, method string, target *url.URL, call v1alpha1.NodeCall) (answer string, passed bool, _ error) {
	pattern, err := regexp.Compile(call.BodyPattern)
	if err != nil {
		return "", false, err
	}
	timeout := cmp.Or(time.Duration(call.TimeoutSeconds)*time.Second, defaultTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer in %s", timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), nil)
	if err != nil {
		return "", false, err
	}
	request.Header.Set("User-Agent", "berth")
	response, err := client.Do(request)
	if err != nil {
		return "", false, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, readLimit))
	if err != nil {
		return "", false, err
	}
	code := response.StatusCode
	answer = fmt.Sprint(code, " ", http.StatusText(code))
	passed = slices.Contains(call.StatusCodes, int32(code)) || len(call.StatusCodes) == 0 && code/100 == 2
	if passed && !pattern.Match(body) {
		answer, passed = answer+", and the body does not match the pattern", false
	}
	if len(body) > 0 {
		answer += ": " + string(body)
	}
	return answer, passed, nil
}

// addressOf returns a node's InternalIP, and refuses an address that no node
// could have. A kubelet reports its own address, and must not be able to point
// Berth at instance metadata.
func addressOf(node *corev1.Node) (netip.Addr, error) {
	at := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
	if at < 0 {
		return netip.Addr{}, errors.New("the node has no InternalIP")
	}
	text := node.Status.Addresses[at].Address
	address, err := netip.ParseAddr(text)
	if address = address.Unmap().WithZone(""); err != nil || !address.IsGlobalUnicast() && !address.IsLoopback() || awsServices.Contains(address) {
		return netip.Addr{}, fmt.Errorf("the node's InternalIP %q is not the address of a node", text)
	}
	return address, nil
}

// urlOf returns a call's URL, without a host.
func urlOf(call v1alpha1.NodeCall) (*url.URL, error) {
	path := input.Trim(call.Path)
	if before, _, found := strings.Cut(path, "://"); found && !strings.ContainsAny(before, "/?") {
		return nil, fmt.Errorf("the path %q is a URL, and a call goes only to the node's own address", call.Path)
	}
	target, err := url.ParseRequestURI("/" + strings.TrimPrefix(path, "/"))
	if err != nil || strings.ContainsFunc(target.RawQuery, unicode.IsSpace) {
		return nil, fmt.Errorf("the path %q is not valid", call.Path)
	}
	target.Scheme = cmp.Or(input.Clean(call.Scheme), "http")
	return target, nil
}

// shorten makes one short line of plain text out of what a node has sent.
func shorten(text string) string {
	words := strings.FieldsFunc(text, func(c rune) bool { return c == ' ' || !unicode.IsPrint(c) })
	if text = strings.ToValidUTF8(strings.Join(words, " "), ""); len(text) > shownLimit {
		return strings.ToValidUTF8(text[:shownLimit], "") + "…"
	}
	return text
}
