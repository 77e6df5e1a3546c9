package podnetwork

import (
	"encoding/json"
	"net/http"

	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
)

// The summaries keep upstream's field names. SpareCount is Berth's own.
type (
	trunkSummary struct {
		TrunkENIID     string
		InstanceID     string
		BranchENICount int
		DeleteQueueLen int
		SpareCount     int
	}
	poolSummary struct{ UsedResourcesCount, WarmResourcesCount, CoolingResourcesCount int }
)

type (
	allDetails   = node.ByResource[map[string]*node.TrunkDetail, map[string]*node.PoolDetail]
	allSummaries = node.ByResource[map[string]trunkSummary, map[string]poolSummary]
)

// Overview shows the settings and policies that a replica is using. The CLI cannot work them out from the cluster,
// because they depend on the replica's flags and on the last good value of each invalid setting.
type Overview struct {
	// InCharge distinguishes a standby, whose replies are always empty, from a leader that has nothing to show.
	InCharge bool `json:"inCharge"`
	// Settings is nil until the ConfigMap has been read.
	Settings        []settings.Entry   `json:"settings"`
	SettingProblems []string           `json:"settingProblems"`
	Policies        []sgpolicy.Summary `json:"policies"`
}

// Introspection serves the ledgers as JSON. A replica that is not in charge has none.
func (nw *Network) Introspection() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /resources/all", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, everyNode(nw, func(d *node.TrunkDetail) *node.TrunkDetail { return d }, func(d *node.PoolDetail) *node.PoolDetail { return d }))
	})
	mux.HandleFunc("GET /resources/summary", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, everyNode(nw, summarizeTrunk, summarizePool))
	})
	mux.HandleFunc("GET /node/{name}", func(w http.ResponseWriter, r *http.Request) {
		// As upstream does, this answers {} for a node that has no ledger.
		var detail node.Detail
		if n := nw.latestNodes()[r.PathValue("name")]; n != nil {
			detail = detailOf(n)
		}
		writeJSON(w, detail)
	})
	mux.HandleFunc("GET /drift", func(w http.ResponseWriter, _ *http.Request) {
		pods := []drift.Pod{}
		if nw.session.Load() != nil {
			pods = append(pods, nw.drift.Pods()...)
		}
		writeJSON(w, pods)
	})
	mux.HandleFunc("GET /overview", func(w http.ResponseWriter, _ *http.Request) {
		overview := Overview{InCharge: nw.session.Load() != nil, Policies: nw.config.Policies.Summaries()}
		if current := nw.config.Settings.Current(); current != nil {
			overview.Settings, overview.SettingProblems = current.List(), current.Problems
		}
		writeJSON(w, overview)
	})
	return mux
}

func (nw *Network) latestNodes() map[string]*node.Node {
	if s := nw.session.Load(); s != nil {
		return s.registry.latest()
	}
	return nil
}

func detailOf(n *node.Node) (detail node.Detail) {
	n.Read(func() { n.Provider.Describe(&detail) })
	return detail
}

func everyNode[B, A any](nw *Network, trunk func(*node.TrunkDetail) B, pool func(*node.PoolDetail) A) node.ByResource[map[string]B, map[string]A] {
	all := node.ByResource[map[string]B, map[string]A]{Branches: map[string]B{}, Addresses: map[string]A{}, Prefixes: map[string]A{}}
	for name, n := range nw.latestNodes() {
		if d := detailOf(n); d.Branches != nil {
			all.Branches[name] = trunk(d.Branches)
		} else if d.Addresses != nil {
			all.Addresses[name], all.Prefixes[name] = pool(d.Addresses), pool(d.Prefixes)
		}
	}
	return all
}

func writeJSON[T allDetails | allSummaries | node.Detail | []drift.Pod | Overview](w http.ResponseWriter, reply T) {
	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "\t")
	_ = encoder.Encode(reply) // It fails only if the client has gone.
}

func summarizeTrunk(d *node.TrunkDetail) trunkSummary {
	return trunkSummary{d.TrunkENIID, d.InstanceID, len(d.PodToBranchENI), len(d.DeleteQueue), len(d.SpareBranches)}
}

func summarizePool(d *node.PoolDetail) poolSummary {
	s := poolSummary{UsedResourcesCount: len(d.UsedResources), CoolingResourcesCount: len(d.CoolingResources)}
	for _, warm := range d.WarmResources {
		s.WarmResourcesCount += len(warm)
	}
	return s
}
