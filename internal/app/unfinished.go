package app

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/replacement/unfinished"
)

// addUnfinishedWork adds the reporter that lists what an uninstall must wait
// for.
func (p *process) addUnfinishedWork() error {
	writer, err := client.New(p.GetConfig(), client.Options{HTTPClient: p.fencedHTTP(apiTimeout), Scheme: p.GetScheme(), Mapper: p.GetRESTMapper()})
	if err != nil {
		return err
	}
	return (&unfinished.Reporter{Cache: p.GetCache(), Writer: writer}).SetupWithManager(p.Manager)
}
