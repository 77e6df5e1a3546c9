package monitoring_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/test/internal/harness"
)

const root = "../../../"

// query is PromQL, with the text in which its result's labels are used.
type query struct{ owner, expr, text string }

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(root + path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

type alert struct {
	Alert, Expr, For string
	Labels           struct{ Severity string }
	Annotations      struct{ Summary, Description string }
}

func (a alert) query() query {
	return query{a.Alert, a.Expr, a.Annotations.Summary + a.Annotations.Description}
}

func alerts(t *testing.T) (all []alert) {
	t.Helper()
	var file struct {
		Groups []struct {
			Name  string
			Rules []alert
		}
	}
	if err := yaml.UnmarshalStrict(read(t, "charts/berth/monitoring/alerts.yaml"), &file); err != nil {
		t.Fatal(err)
	}
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	return all
}

func dashboardQueries(t *testing.T) (all []query) {
	t.Helper()
	type panel struct {
		Title, Type string
		Datasource  struct{ UID string }
		Targets     []struct{ Expr, LegendFormat string }
		// Panels are those of a row that is collapsed.
		Panels []panel
	}
	var dashboard struct {
		Panels     []panel
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
	}
	if err := json.Unmarshal(read(t, "charts/berth/monitoring/dashboard.json"), &dashboard); err != nil {
		t.Fatal(err)
	}
	for _, v := range dashboard.Templating.List {
		if v.Type == "query" {
			all = append(all, query{owner: "variable " + v.Name, expr: regexp.MustCompile(`^label_values\((.*), *(\w+)\)$`).ReplaceAllString(v.Query, "sum by ($2) ($1)")})
		}
	}
	for panels := dashboard.Panels; len(panels) > 0; panels = append(panels[1:], panels[0].Panels...) {
		p := panels[0]
		if p.Type != "row" && (len(p.Targets) == 0 || p.Datasource.UID != "${datasource}") {
			t.Errorf("panel %q has no query, or does not use the variable datasource", p.Title)
		}
		for _, target := range p.Targets {
			all = append(all, query{"panel " + p.Title, target.Expr, target.LegendFormat})
		}
	}
	return all
}

// This much of PromQL is enough to find the names in a query. Whatever it does not know, it takes for a metric.
var (
	grouping  = regexp.MustCompile(`\b(?:by|on|without|ignoring) *\(([^)]*)\)`)
	token     = regexp.MustCompile(`\[[^]]*\]|\d[\w.]*|([a-zA-Z_][\w:]*)(\s*\(|\{[^}]*\})?`)
	matchers  = regexp.MustCompile(`(\w+) *(=~|!~|!=|=) *"([^"]*)"`)
	templated = regexp.MustCompile(`\{\{ *(?:\$labels\.)?(\w+)`)
	keywords  = []string{"and", "or", "unless", "offset", "bool"}
	// targetLabels are added by Prometheus.
	targetLabels = []string{"job", "instance"}
)

type selector struct {
	name     string
	matchers []matcher
}

type matcher struct{ label, value string }

// selectorsIn gives a regular expression a matcher for each of its alternatives.
func selectorsIn(expr string) (all []selector) {
	for _, found := range token.FindAllStringSubmatch(grouping.ReplaceAllString(expr, ""), -1) {
		s, rest := selector{name: found[1]}, found[2]
		if s.name == "" || strings.HasSuffix(rest, "(") || slices.Contains(keywords, s.name) {
			continue
		}
		for _, m := range matchers.FindAllStringSubmatch(rest, -1) {
			for value := range strings.SplitSeq(m[3], "|") {
				s.matchers = append(s.matchers, matcher{m[1], value})
			}
		}
		all = append(all, s)
	}
	return all
}

// check fails unless the page has every metric, label and label value that the query names.
func (q query) check(p page) (err error) {
	complain := func(format string, args ...any) { err = errors.Join(err, fmt.Errorf(format, args...)) }
	var grouped, shown []string
	for _, clause := range grouping.FindAllStringSubmatch(q.expr, -1) {
		grouped = append(grouped, strings.Fields(strings.ReplaceAll(clause[1], ",", " "))...)
	}
	for _, use := range templated.FindAllStringSubmatch(q.text, -1) {
		if shown = append(shown, use[1]); len(grouped) > 0 && !slices.Contains(grouped, use[1]) {
			complain("its result has no label %s", use[1])
		}
	}
	selectors := selectorsIn(q.expr)
	if len(selectors) == 0 {
		complain("it names no metric")
	}
	for _, s := range selectors {
		f, labels, found := p.lookUp(s.name)
		if !found {
			complain("%s is not exported", s.name)
			continue
		}
		for _, label := range slices.Concat(grouped, shown) {
			if !slices.Contains(slices.Concat(labels, targetLabels), label) {
				complain("%s has no label %s", s.name, label)
			}
		}
		for _, m := range s.matchers {
			if !slices.Contains(targetLabels, m.label) && !slices.ContainsFunc(f.series, func(one series) bool { return one.labels[m.label] == m.value }) {
				complain("%s has no series with %s=%q", s.name, m.label, m.value)
			}
		}
	}
	return err
}

func TestCheckOfQueriesFindsEachKindOfSlip(t *testing.T) {
	p := page{
		"calls_total": {kind: "counter", series: []series{{labels: map[string]string{"result": "ok"}}}},
		"wait":        {kind: "histogram", series: []series{{labels: map[string]string{"pool": "a"}}}},
	}
	for q, want := range map[query]string{
		{expr: `sum by (result) (rate(calls_total{job=~"$job", result!="ok"}[5m])) > 0.5 unless calls_total offset 1h`, text: "{{result}}"}: "",
		{expr: `histogram_quantile(0.99, sum by (le, pool) (rate(wait_bucket[$__rate_interval])))`}:                                         "",

		{expr: `calls_total / rate(call_total[5m])`}:             "call_total is not exported",
		{expr: `wait > 1`}:                                       "wait is not exported",
		{expr: `calls_total{result=~"ok|bad"}`}:                  `no series with result="bad"`,
		{expr: `sum by (le) (wait_sum)`}:                         "wait_sum has no label le",
		{expr: `calls_total`, text: "{{ $labels.action }}"}:      "calls_total has no label action",
		{expr: `sum by (job) (calls_total)`, text: "{{result}}"}: "its result has no label result",
		{expr: `1 > 0`}: "it names no metric",
	} {
		if err := q.check(p); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", q.expr, err, want)
		}
	}
}

func TestEveryAlertSaysWhatToDoAndIsInTheManual(t *testing.T) {
	want, listed := map[string]string{}, map[string]string{}
	for _, a := range alerts(t) {
		if want[a.Alert] = a.Labels.Severity; a.Annotations.Summary == "" || a.Annotations.Description == "" {
			t.Errorf("%s lacks a summary or a description", a.Alert)
		}
	}
	for _, row := range regexp.MustCompile("(?m)^\\| `(Berth\\w+)` \\| (\\w+) \\|").FindAllSubmatch(read(t, "docs/monitoring.md"), -1) {
		listed[string(row[1])] = string(row[2])
	}
	if err := harness.Equal(listed, want); err != nil || len(want) == 0 {
		t.Errorf("the manual's %d alerts: %v", len(listed), err)
	}
}

func TestEveryRunbookThatAnAlertNamesExists(t *testing.T) {
	named := regexp.MustCompile(`runbook is "([^"]+)" in Berth's (\S+\.md)`)
	for _, a := range alerts(t) {
		found := named.FindStringSubmatch(a.Annotations.Description)
		if strings.Contains(a.Annotations.Description, "runbook") && (found == nil || !strings.Contains(string(read(t, found[2])), "# "+found[1]+"\n")) {
			t.Errorf("%s: no such heading as in %q", a.Alert, a.Annotations.Description)
		}
	}
}
