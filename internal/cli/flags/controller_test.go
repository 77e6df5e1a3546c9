package flags_test

import (
	"slices"
	"testing"
	"time"

	"github.com/berth-k8s/berth/internal/cli/flags"
)

func TestArgumentsOfAnotherVersionAreReadAsFarAsPossible(t *testing.T) {
	got := flags.ParseController([]string{
		"/berth", "controller", "--new-switch", "--surge-evictions=yes", "--new-flag", "value", "-cluster-name", "prod",
		"--page-limit=many", "--branch-eni-cooldown= 2m ", "--parts=workloads", "--parts", "replacement", "--vpc-id",
	})
	if !got.SurgeEvictions || got.ClusterName != "prod" || got.BranchCooldown != 2*time.Minute ||
		!slices.Equal(got.Parts, []string{"workloads", "replacement"}) || got.PageLimit != flags.ParseController(nil).PageLimit {
		t.Errorf("got %+v", got)
	}
}
