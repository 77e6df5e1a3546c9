package nodecall

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/input"
)

// placeholder stands for the node's address in a URL.
const placeholder = "NODE"

var severalURLs = regexp.MustCompile(`(?i)[,\s](https?://)?(node)?:[0-9]`)

// Parse reads a call as a flag gives it, such as http://NODE:8080/healthz or :8080/healthz.
func Parse(text string) (call v1alpha1.NodeCall, _ error) {
	text = input.Unquote(text)
	if severalURLs.MatchString(text) {
		return call, errors.New("it looks like several URLs, and a flag takes one")
	}
	if before, _, found := strings.Cut(text, "://"); !found || strings.ContainsAny(before, "/?") {
		text = "http://" + text
	}
	parsed, err := url.Parse(text)
	switch {
	case err != nil, parsed.Scheme != "http" && parsed.Scheme != "https":
		return call, errors.New("it is not a URL such as http://NODE:8080/healthz")
	case parsed.User != nil || parsed.Hostname() != "" && !strings.EqualFold(parsed.Hostname(), placeholder):
		return call, errors.New("a call goes only to the node's own address, so write NODE as the host, as in http://NODE:8080/healthz")
	}
	port, err := strconv.ParseUint(parsed.Port(), 10, 16)
	if err != nil || port == 0 {
		return call, errors.New("it needs a port from 1 to 65535, as in http://NODE:8080/healthz")
	}
	call = v1alpha1.NodeCall{Scheme: strings.ToUpper(parsed.Scheme), Port: int32(port), Path: parsed.RequestURI()}
	return call, check(call)
}

// Describe gives a call's method and URL, for any node.
func Describe(method string, call v1alpha1.NodeCall) string {
	target, err := urlOf(call)
	if err != nil {
		target = &url.URL{Scheme: "http"}
	}
	target.Host = fmt.Sprint(placeholder, ":", call.Port)
	return method + " " + target.String()
}

// Invalid describes the first of the options' calls that cannot be made
// although the CRD's schema accepts it, or returns "".
func Invalid(options v1alpha1.ReplacementOptions) string {
	for i, call := range options.HealthChecks {
		if err := check(call); err != nil {
			return fmt.Sprintf("healthChecks[%d]: %s", i, err)
		}
	}
	if call := options.PreTerminationCall; call != nil {
		err := check(call.NodeCall)
		if err == nil && call.WaitFor != nil {
			err = check(*call.WaitFor)
		}
		if err != nil {
			return "preTerminationCall: " + err.Error()
		}
	}
	return ""
}

func check(call v1alpha1.NodeCall) error {
	if _, err := regexp.Compile(call.BodyPattern); err != nil {
		return fmt.Errorf("bodyPattern: %w", err)
	}
	_, err := urlOf(call)
	return err
}
