package request_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/cli/request"
	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/replacement/preflight"
	"github.com/berth-k8s/berth/internal/replacement/provider/asg"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

// newEnv returns a cluster whose node old is in the Auto Scaling group web, and runs a pod of each of three kinds.
func newEnv(t *testing.T, more ...client.Object) preflight.Sources {
	t.Helper()
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": "http://127.0.0.1", "AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "fake", "AWS_SECRET_ACCESS_KEY": "fake",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": "", "AWS_DEFAULT_PROFILE": "", "AWS_CA_BUNDLE": "",
	} {
		t.Setenv(name, value)
	}
	sim := awssim.New(awssim.Options{})
	subnet, err := sim.AddSubnet(awssim.Subnet{Zone: "us-west-2a", CIDR: netip.MustParsePrefix("10.0.0.0/20")})
	must(t, err)
	template, err := sim.AddTemplate("web", awssim.TemplateVersion{})
	must(t, err)
	must(t, sim.AddScalingGroup(awssim.ScalingGroup{
		Name: "web", Settings: awssim.Settings{MaxSize: 5}, SubnetIDs: []string{subnet.ID}, Template: awssim.TemplateRef{ID: template, Version: awssim.VersionLatest},
	}))
	instance, err := sim.AddMember("web", subnet.ID, "")
	must(t, err)
	aws, err := cloud.New(t.Context(), cloud.Options{Region: sim.Region(), CallTimeout: time.Minute, HTTPClient: &http.Client{Transport: sim}})
	must(t, err)
	t.Cleanup(func() {
		for _, call := range sim.Calls(0) {
			if call.Change {
				t.Errorf("the preview called %s", call.Action)
			}
		}
	})

	from := preflight.Sources{
		Client: newClient(t, append(more,
			&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "old"}, Spec: corev1.NodeSpec{ProviderID: fmt.Sprintf("aws:///%s/%s", instance.Zone, instance.ID)}},
			&appsv1.Deployment{ObjectMeta: owned("web", ""), Spec: appsv1.DeploymentSpec{Strategy: appsv1.DeploymentStrategy{
				Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(1))},
			}}},
			&appsv1.ReplicaSet{ObjectMeta: owned("web", "Deployment")},
			podOf("db-0", "StatefulSet"), podOf("logs", "DaemonSet"), podOf("web", "ReplicaSet"),
		)...),
	}
	from.Groups = groups(from, aws, nil)
	return from
}

func groups(from preflight.Sources, aws *cloud.Client, err error) *asg.Provider {
	return asg.New(asg.Config{Client: from.Client.(client.Client), Cloud: func(context.Context, string) (*cloud.Client, error) { return aws, err }})
}

func owned(name, kind string) metav1.ObjectMeta {
	object := metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), Labels: map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "abc"}}
	if kind != "" {
		object.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
	}
	return object
}

func podOf(name, kind string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: owned(name, kind), Spec: corev1.PodSpec{NodeName: "old"},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
}

func preview(t *testing.T, env preflight.Sources, spec v1alpha1.NodeReplacementSpec) (string, error) {
	return previewAs(t, request.Table, env, spec)
}

func previewAs(t *testing.T, format request.Format, env preflight.Sources, spec v1alpha1.NodeReplacementSpec) (string, error) {
	var out strings.Builder
	err := request.Preview(t.Context(), &out, format, env, spec)
	return out.String(), err
}

func TestPreviewShowsTheProviderAndEachPodsFate(t *testing.T) {
	exposed := &corev1.Service{ObjectMeta: owned("web", ""), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{NodePort: 30000}}}}
	out, err := preview(t, newEnv(t, exposed), v1alpha1.NodeReplacementSpec{NodeNames: []string{"old"}})
	must(t, err)
	equal(t, out, `1 of 1 node can be replaced.
Pods by fate: evict 1, stay 1, surge 1.
Load balancers get 5m0s to let go of each node, since Service shop/web has AWS's default deregistration delay.

No Service would lose every endpoint.

Node old
  Provider: Auto Scaling group web
  New node: in us-west-2a, by LaunchInstances
  POD        FATE   WHY
  shop/db-0  evict  it belongs to a StatefulSet, not a ReplicaSet
  shop/logs  stay   it is a DaemonSet's or a static pod; no pod moves until the new node's own is Ready
  shop/web   surge  its stand-in is Ready before it is evicted

This was a dry run. Nothing has changed.
`)
}

func TestBlockedPreviewNamesEveryBlockerAndFails(t *testing.T) {
	env := newEnv(t, podOf("debug", ""), podOf("odd", "\x1b[2J\tKind"))
	out, err := preview(t, env, v1alpha1.NodeReplacementSpec{NodeNames: []string{"old", "typo"}, NoReplacement: true})
	wantError(t, err, "blocked on old, typo")
	for _, want := range []string{
		"  New node: none\n",
		"it belongs to a  [2J Kind, not a ReplicaSet\n",
		"  Blocked: NoController: pod shop/debug: nothing would recreate the pod; consent with allowUnmanagedPods (--allow-unmanaged-pods)\n",
		"  Blocked: NoRoom: pod shop/web: no other node has room for the pod",
		"Node typo\n  Blocked: NodeNotFound: there is no such node\n",
	} {
		if !strings.Contains(out, want) {
			t.Errorf("the preview lacks %q:\n%s", want, out)
		}
	}
}

func TestPreviewWithoutAWSSaysWhatItNeeds(t *testing.T) {
	env := newEnv(t)
	env.Groups = groups(env, nil, errors.New("no\ncredentials"))
	out, err := preview(t, env, v1alpha1.NodeReplacementSpec{NodeNames: []string{"old"}})
	wantError(t, err, "needs read access to the cluster and to Auto Scaling: finding the owner of node old: no credentials")
	equal(t, out, "")
}
