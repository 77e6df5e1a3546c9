package workloads

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

func TestTheDigestFollowsDataAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &v1alpha1.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: "system"}}
		must(t, yaml.UnmarshalStrict([]byte(`{rollout: {onConfigChange: true}, template: {spec: {containers: [{name: main,
  envFrom: [{secretRef: {name: token}}, {configMapRef: {name: extra, optional: true}}]}]}}}`), &w.Spec))
		token := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: "token"}}
		extra := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: "extra"}}
		kube, secrets, configMaps := fake.NewSimpleClientset(token), corev1.SchemeGroupVersion.WithResource("secrets"), corev1.SchemeGroupVersion.WithResource("configmaps")
		c, last, digest := &Controller{Config: Config{Kube: kube}}, &referenceCheck{}, ""
		expect := func(after string, wantChange bool) {
			t.Helper()
			time.Sleep(configPoll)
			got, missing, err := c.checkReferences(t.Context(), w, last)
			if missing != nil || err != nil || (got != digest) != wantChange {
				t.Errorf("after %s: the digest went from %q to %q, with %v and %v", after, digest, got, missing, err)
			}
			digest = got
		}
		expect("the start", true)
		token.Labels = map[string]string{"synced": "now"}
		must(t, kube.Tracker().Update(secrets, token, "system"))
		expect("a new label", false)
		token.Data = map[string][]byte{"token": []byte("new")}
		must(t, kube.Tracker().Update(secrets, token, "system"))
		expect("new data in the Secret", true)
		must(t, kube.Tracker().Add(extra))
		expect("the optional ConfigMap's creation", true)
		extra.Data = map[string]string{"level": "debug"}
		must(t, kube.Tracker().Update(configMaps, extra, "system"))
		expect("new data in the ConfigMap", true)

		for _, action := range kube.Actions() {
			if action.GetVerb() != "get" {
				t.Errorf("Berth asked to %s %s", action.GetVerb(), action.GetResource().Resource)
			}
		}
	})
}
