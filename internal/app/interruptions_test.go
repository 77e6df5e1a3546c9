package app_test

import (
	"strings"
	"testing"

	"github.com/berth-k8s/berth/internal/app"
)

func TestContradictoryInterruptionFlagsAreRefusedByName(t *testing.T) {
	queue := func(name string) app.InterruptionOptions { return app.InterruptionOptions{Enabled: true, Queue: name} }
	const url = "https://sqs.eu-west-1.amazonaws.com/111122223333/berth"
	for want, opts := range map[string]app.Options{
		"--interruption-queue: it needs --interruptions": {Interruptions: app.InterruptionOptions{Queue: "berth"}},
		"--rebalance-recommendations: it needs":          {Interruptions: app.InterruptionOptions{Enabled: true, Rebalance: true}},
		"--interruptions: it needs the part replacement": {Interruptions: queue(""), Parts: []string{"workloads"}},
		"--interruptions: give either":                   {Interruptions: queue(""), SweepOnly: true},
		"is neither a queue's name nor a URL":            {Interruptions: queue("arn:aws:sqs:eu-west-1:111122223333:berth")},
		"is a FIFO queue":                                {Interruptions: queue(url + ".fifo")},
		"in eu-west-1, and the cluster in us-west-2":     {Interruptions: queue(url), Region: "US-West-2"},
		`--interruption-hook: "a b" is not`:              {Interruptions: app.InterruptionOptions{Hook: "a b"}},
		"--interruption-poll: 0s is not above 0":         {},
		"!--interruption-queue":                          {Interruptions: queue(` "` + url + `" `), Region: "eu-west-1"},
	} {
		// The other options are bad too, so Run ends before it connects to anything.
		err := app.Run(t.Context(), opts)
		if text, unwanted := strings.CutPrefix(want, "!"); err == nil || strings.Contains(err.Error(), text) == unwanted {
			t.Errorf("want %q, got:\n%v", want, err)
		}
	}
}
