package request_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/cli/request"
)

func newClient(t *testing.T, objects ...client.Object) client.WithWatch {
	t.Helper()
	scheme := runtime.NewScheme()
	must(t, clientgoscheme.AddToScheme(scheme))
	must(t, v1alpha1.AddToScheme(scheme))
	return fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).WithIndex(&corev1.Pod{}, "spec.nodeName", func(pod client.Object) []string {
		return []string{pod.(*corev1.Pod).Spec.NodeName}
	}).Build()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func typed(selector string, names ...string) *request.Request {
	return &request.Request{Names: names, Selector: selector, Spec: v1alpha1.NodeReplacementSpec{Parallelism: 1}}
}

func TestNamesAsPeopleTypeThem(t *testing.T) {
	r := typed(" ", "B, a", "node/c\r\nnodes/d.ec2.internal\r\n", `"e"`, "b", "")
	must(t, r.Check())
	equal(t, r.Names, []string{"b", "a", "c", "d.ec2.internal", "e"})
}

func withScratch(values ...string) *request.Request {
	r := typed("", "a")
	r.Spec.ScratchVolumes = values
	return r
}

func TestScratchVolumesAsPeopleTypeThem(t *testing.T) {
	for _, values := range [][]string{{"tmp*,cache-?"}, {"tmp*", "cache-?"}, {" TMP* , Cache-?\r\n"}, {",tmp*,,cache-?,", ""}, {"'tmp*' cache-? tmp*"}} {
		r := withScratch(values...)
		must(t, r.Check())
		equal(t, r.Spec.ScratchVolumes, []string{"tmp*", "cache-?"})
	}
	// An empty shell variable must not consent to anything.
	r := withScratch("", " , ")
	must(t, r.Check())
	equal(t, r.Spec.ScratchVolumes, nil)
}

func TestBadScratchVolumeIsRefusedByName(t *testing.T) {
	for _, bad := range []string{"[", "tmp[0-9]", `tmp\`, "/tmp", "tmp.*", "a;b", "caché", "\x1b[2J", strings.Repeat("a", 64)} {
		wantError(t, withScratch("good,"+bad).Check(), fmt.Sprintf("--scratch-volumes: %q is not a volume's name", bad))
	}
	var many []string
	for i := range 501 {
		many = append(many, fmt.Sprint("volume-", i))
	}
	must(t, withScratch(many[:500]...).Check())
	wantError(t, withScratch(many...).Check(), "the most is 500 names")
}

func TestBadRequestIsRefusedWithItsCause(t *testing.T) {
	for want, change := range map[string]func(*request.Request){
		"name the nodes":                        func(r *request.Request) { r.Names = []string{" ,"} },
		"not both":                              func(r *request.Request) { r.Selector = "pool=web" },
		`"pod/web" is not the name`:             func(r *request.Request) { r.Names = []string{"pod/web"} },
		`"a\x1b[2J" is not the name`:            func(r *request.Request) { r.Names = []string{"a\x1b[2J"} },
		"-l: ":                                  func(r *request.Request) { r.Names, r.Selector = nil, "pool in web" },
		"--parallelism: 0 is not from 1":        func(r *request.Request) { r.Spec.Parallelism = 0 },
		"--parallelism: 21 is not from 1":       func(r *request.Request) { r.Spec.Parallelism = 21 },
		"a time-out must be above 0":            func(r *request.Request) { r.Spec.DrainTimeout = &v1alpha1.Duration{} },
		"--job-timeout: the most is 7d":         func(r *request.Request) { r.Spec.JobTimeout = &v1alpha1.Duration{Duration: 169 * time.Hour} },
		"--load-balancer-delay: the most is 2h": func(r *request.Request) { r.Spec.LoadBalancerDelay = &v1alpha1.Duration{Duration: 3 * time.Hour} },
		"--retry chooses the nodes":             func(r *request.Request) { r.Retry = "earlier" },
		"at most 10000 nodes": func(r *request.Request) {
			for i := range 10000 {
				r.Names = append(r.Names, fmt.Sprint("node-", i))
			}
		},
	} {
		r := typed("", "a")
		change(r)
		wantError(t, r.Check(), want)
	}
}

func TestSelectorBecomesNames(t *testing.T) {
	var nodes []client.Object
	for i := range 3 {
		pool := "batch"
		if i < 2 {
			pool = "web"
		}
		nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("ip-%d.ec2.internal", i), Labels: map[string]string{"pool": pool}}})
	}
	c := newClient(t, nodes...)
	spec, err := typed("pool = web").Resolve(t.Context(), c)
	must(t, err)
	equal(t, spec.NodeNames, []string{"ip-0.ec2.internal", "ip-1.ec2.internal"})

	var out strings.Builder
	roll, err := request.Submit(t.Context(), &out, c, spec)
	must(t, err)
	nr := &v1alpha1.NodeReplacement{}
	must(t, c.Get(t.Context(), client.ObjectKeyFromObject(roll[0]), nr))
	equal(t, nr.Spec, spec)
	equal(t, out.String(), "nodereplacement/ip-0-"+strings.TrimPrefix(nr.Name, "ip-0-")+" created\n")

	_, err = typed("pool=db").Resolve(t.Context(), c)
	wantError(t, err, `no node matches "pool=db"`)
}

func TestClusterWithoutTheKindIsToldSo(t *testing.T) {
	c := interceptor.NewClient(newClient(t), interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
			return &meta.NoKindMatchError{}
		},
	})
	_, err := typed("", "a").Resolve(t.Context(), c)
	wantError(t, err, "install Berth's CRDs")
}
