package inspect

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// portForward sends each request to the port of its URL on a pod's loopback.
//
// It uses client-go's dialers but not its PortForwarder. That would open a local port, through which any user of this
// machine could reach the controller, and it only logs the kubelet's reason for a failure, which we show to the user.
type portForward struct {
	config *rest.Config
	pod    *corev1.Pod
}

func (f portForward) RoundTrip(request *http.Request) (*http.Response, error) {
	type outcome struct {
		reply *http.Response
		err   error
	}
	// The dialers take no context, so a dial that outlasts the request is left to end by itself, and then hangs up.
	done := make(chan outcome, 1)
	go func() {
		reply, err := f.exchange(request) //nolint:bodyclose // The body is in memory, and the caller's.
		done <- outcome{reply, err}
	}()
	select {
	case o := <-done:
		return o.reply, o.err
	case <-request.Context().Done():
		return nil, request.Context().Err()
	}
}

func (f portForward) exchange(request *http.Request) (*http.Response, error) {
	conn, err := f.dial()
	if err != nil {
		return nil, err
	}
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(request.Context(), hangUp)()

	open := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, request.URL.Port())
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return conn.CreateStream(headers)
	}
	errorStream, err := open(corev1.StreamTypeError)
	if err != nil {
		return nil, err
	}
	data, err := open(corev1.StreamTypeData)
	if err != nil {
		return nil, err
	}
	reply, err := converse(data, request)
	if err != nil {
		// If nothing listens, the data stream just ends, and the kubelet says why on the other.
		if why, _ := io.ReadAll(errorStream); len(why) > 0 {
			return nil, errors.New(string(why))
		}
	}
	return reply, err
}

// converse reads the whole reply, since the stream does not outlive the exchange.
func converse(stream io.ReadWriter, request *http.Request) (*http.Response, error) {
	if err := request.Write(stream); err != nil {
		return nil, err
	}
	reply, err := http.ReadResponse(bufio.NewReader(stream), request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(reply.Body)
	if err := errors.Join(err, reply.Body.Close()); err != nil {
		return nil, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return reply, nil
}

// dial tries WebSocket, which passes through more proxies, and then SPDY, as kubectl does.
func (f portForward) dial() (httpstream.Connection, error) {
	core, err := typedcorev1.NewForConfig(f.config)
	if err != nil {
		return nil, err
	}
	target := core.RESTClient().Post().Namespace(f.pod.Namespace).Resource("pods").Name(f.pod.Name).SubResource("portforward").URL()
	tunnel, errTunnel := portforward.NewSPDYOverWebsocketDialerForStreaming(target, f.config)
	transport, upgrader, errDirect := spdy.RoundTripperFor(f.config)
	if err := errors.Join(errTunnel, errDirect); err != nil {
		return nil, err
	}
	direct := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, target)
	conn, _, err := portforward.NewFallbackDialerForStreaming(tunnel, direct, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}).Dial(portforward.PortForwardProtocolV1Name)
	return conn, err
}
