package harness

import (
	"crypto/rand"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/berth-k8s/berth/internal/sandbox"
)

// Intercept is Proxy with a function that sees each reply before the controller does.
func (c *Cluster) Intercept(onReply func(*http.Response)) (flag string) {
	c.T.Helper()
	return c.Proxy(func(forward *httputil.ReverseProxy) http.Handler {
		forward.ModifyResponse = func(reply *http.Response) error {
			onReply(reply)
			return nil
		}
		return forward
	})
}

// Proxy starts a reverse proxy in front of the sandbox's API server, and
// returns the flag that sends a controller through it. wrap returns the proxy's
// handler, which can delay, change or fail requests.
func (c *Cluster) Proxy(wrap func(forward *httputil.ReverseProxy) http.Handler) (flag string) {
	c.T.Helper()
	access, err := c.As(sandbox.ControllerUser)
	c.Must(err)
	transport, err := rest.TransportFor(access.Config)
	c.Must(err)
	target, err := url.Parse(access.Config.Host)
	c.Must(err)
	forward := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Authorization")
		},
	}
	handler, token := wrap(forward), rand.Text()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, forward.ErrorLog
	server.StartTLS()
	c.T.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})

	const name = "proxy"
	path := filepath.Join(c.T.TempDir(), "kubeconfig")
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	c.Must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server.URL, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path))
	return "--kubeconfig=" + path
}
