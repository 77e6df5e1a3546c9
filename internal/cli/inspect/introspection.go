package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	network "github.com/berth-k8s/berth/internal/podnetwork"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
)

// leader is a client for the controller's introspection endpoint, with the
// result of the first request to it.
type leader struct {
	transport http.RoundTripper
	base      string
	// via prefixes errors.
	via     string
	timeout time.Duration
	// unreachable is the error of the first request. Later requests return it at
	// once, instead of each waiting for a timeout.
	unreachable error
	// overview is nil if the controller is unreachable, or is an older one.
	overview *network.Overview
}

// errNoRoute means that the endpoint lacks a route, as an older Berth or the
// AWS VPC resource controller does.
var errNoRoute = errors.New("the controller is of an older version")

// leader connects to the introspection endpoint at ControllerURL, or else
// through a port-forward to the leader's pod.
func (c Cluster) leader(ctx context.Context, l leases) leader {
	// This transport ignores proxy settings, since the URL is usually on
	// loopback, which a proxy could not reach.
	to := leader{transport: &http.Transport{DisableKeepAlives: true}, base: c.ControllerURL, timeout: c.Config.Timeout}
	if c.ControllerURL == "" {
		var pods corev1.PodList
		if err := c.listInstalled(ctx, &pods); err != nil {
			return leader{unreachable: fmt.Errorf("looking for its pod: %w", err)}
		}
		pod, port, err := introspectionOf(pods.Items, l.leader())
		if err != nil {
			return leader{unreachable: err}
		}
		to.transport, to.base = portForward{c.Config, pod}, "http://localhost:"+port
		to.via = fmt.Sprintf("port-forward to pod %s/%s: ", pod.Namespace, pod.Name)
	}
	return to.withOverview(ctx)
}

// withOverview makes the first request, and records its answer or its error.
func (l leader) withOverview(ctx context.Context) leader {
	overview, err := ask[network.Overview](ctx, l, "/overview")
	if errors.Is(err, errNoRoute) {
		// Any web server could answer 404. Try a route that older controllers have
		// too, to confirm that this is one.
		_, err = l.pools(ctx)
	} else if err == nil {
		l.overview = &overview
	}
	l.unreachable = err
	return l
}

// notInCharge returns why the controller cannot report on pods, or nil if it
// can.
func (l leader) notInCharge() error {
	switch {
	case l.unreachable != nil:
		return fmt.Errorf("the controller cannot be reached: %w", l.unreachable)
	case l.overview == nil:
		return errNoRoute
	case !l.overview.InCharge:
		return errors.New("the controller that answers is not in charge of pod network")
	}
	return nil
}

// drifted returns the pods that the leader finds to lack their security groups.
// The slice is nil only with an error.
func (l leader) drifted(ctx context.Context) ([]drift.Pod, error) {
	if err := l.notInCharge(); err != nil {
		return nil, err
	}
	return ask[[]drift.Pod](ctx, l, "/drift")
}

// groups returns the security groups in the leader's ledger by ENI id, for one
// node or, if nodeName is "", for all.
func (l leader) groups(ctx context.Context, nodeName string) (map[string][]string, error) {
	if err := l.notInCharge(); err != nil {
		return nil, err
	}
	var (
		all allDetails
		err error
	)
	if nodeName == "" {
		all, err = ask[allDetails](ctx, l, "/resources/all")
	} else {
		var one node.Detail
		one, err = ask[node.Detail](ctx, l, "/node/"+url.PathEscape(nodeName))
		all.Branches = map[string]*node.TrunkDetail{nodeName: one.Branches}
	}
	groups := map[string][]string{}
	for _, trunk := range all.Branches {
		if trunk != nil {
			maps.Copy(groups, trunk.SecurityGroups)
		}
	}
	// A ledger has no groups for an ENI that EC2 has not listed, or whose last change had no answer.
	maps.DeleteFunc(groups, func(_ string, ids []string) bool { return len(ids) == 0 })
	return groups, err
}

// pool counts a node's spare ENIs or addresses, and those in their cool-down.
// Only the controller knows these.
type pool struct{ spare, cooling int }

func (l leader) pools(ctx context.Context) (map[string]pool, error) {
	summary, err := ask[allSummaries](ctx, l, "/resources/summary")
	if err != nil {
		return nil, err
	}
	pools := map[string]pool{}
	for _, nodes := range summary {
		for name, n := range nodes {
			pools[name] = pool{pools[name].spare + n.SpareCount + n.WarmResourcesCount, pools[name].cooling + n.DeleteQueueLen + n.CoolingResourcesCount}
		}
	}
	return pools, nil
}

// introspectionOf picks the pod and port of the introspection endpoint. It must
// be the leader's pod, since a standby has no ledger.
func introspectionOf(pods []corev1.Pod, leader string) (*corev1.Pod, string, error) {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodRunning || commandLineOf(&pod.Spec) == nil
	})
	at := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return hasHostName(&pod, leader) })
	switch {
	case len(pods) == 0:
		return nil, "", errors.New("no running pod is labelled as Berth's; if it runs outside the cluster, give --controller-url")
	case leader == "" && len(pods) == 1:
		at = 0
	case at < 0:
		return nil, "", errors.New("none of its pods is known to be the leader")
	}
	address := optionsOf(&pods[at].Spec).IntrospectAddress
	if address == "0" {
		return nil, "", errors.New("it runs with --introspect-bind-addr=0")
	}
	_, port, _ := net.SplitHostPort(address) // The controller does not start with a malformed one.
	return &pods[at], port, nil
}

// hasHostName reports whether the host in a lease's identity is this pod.
// Without POD_NAME, a pod with hostNetwork uses its node's host name.
func hasHostName(pod *corev1.Pod, host string) bool {
	if pod.Name == host {
		return true
	}
	if pod.Spec.HostNetwork {
		short, _, _ := strings.Cut(host, ".")
		return host != "" && strings.HasPrefix(pod.Spec.NodeName+".", short+".")
	}
	return host != "" && pod.Spec.Hostname == host
}

type (
	// allSummaries is the reply of /resources/summary, keyed by resource and then
	// by node. A trunk ENI has the first two counts, and each of a Windows node's
	// two pools has the others.
	allSummaries map[string]map[string]struct{ SpareCount, DeleteQueueLen, WarmResourcesCount, CoolingResourcesCount int }
	allDetails   = node.ByResource[map[string]*node.TrunkDetail, struct{}]
)

// ask gets a path of the introspection endpoint and decodes the JSON reply.
func ask[T network.Overview | []drift.Pod | node.Detail | allDetails | allSummaries](ctx context.Context, l leader, path string) (answer T, _ error) {
	if l.unreachable != nil {
		return answer, l.unreachable
	}
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, l.base+path, nil)
	if err != nil {
		return answer, err
	}
	reply, err := (&http.Client{Transport: l.transport}).Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return answer, fmt.Errorf("%s%w", l.via, failure.Err)
	} else if err != nil {
		return answer, err
	}
	defer func() { _ = reply.Body.Close() }()
	switch {
	case reply.StatusCode == http.StatusNotFound && path == "/overview":
		return answer, errNoRoute
	case reply.StatusCode != http.StatusOK:
		return answer, fmt.Errorf("%s%s answers %s", l.via, path, reply.Status)
	}
	if err := json.NewDecoder(reply.Body).Decode(&answer); err != nil {
		return answer, fmt.Errorf("%sreading %s: %w", l.via, path, err)
	}
	return answer, nil
}
