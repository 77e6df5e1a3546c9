package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cniv1alpha1 "github.com/berth-k8s/berth/api/cni/v1alpha1"
	"github.com/berth-k8s/berth/api/vpcresources/v1alpha1"
	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/sandbox/invariants"
	"github.com/berth-k8s/berth/internal/sandbox/kubelet"
)

// observer passes the cluster's watch events to the invariant checker, and
// works out from them which security groups and cool-downs the checker should
// expect.
type observer struct {
	checker *invariants.Checker

	mu        sync.Mutex
	rules     groupRules
	instances map[string]string // by node name
	// flagged holds the cool-downs that the controllers' flags ask for. override,
	// if not zero, is the last valid branch ENI cool-down in the ConfigMap.
	// overrideStale means that the key has since been removed or made invalid.
	flagged       invariants.CoolDowns
	override      time.Duration
	overrideStale bool
}

func (s *Sandbox) newObserver() (*observer, error) {
	o := &observer{
		rules:     groupRules{primaryGroups: []string{s.VPC.NodeGroup}},
		instances: map[string]string{}, flagged: coolDownsOf(nil),
	}
	var err error
	o.checker, err = invariants.New(s.AWS, invariants.Options{
		Cluster:   ClusterName,
		CoolDowns: o.flagged,
		GetPod: func(namespace, name string) (*corev1.Pod, error) {
			return s.Clientset.CoreV1().Pods(namespace).Get(s.ctx, name, metav1.GetOptions{})
		},
	})
	if err != nil {
		return nil, err
	}
	o.publishRules(time.Time{})
	w := s.watches
	return o, errors.Join(
		follow(w.pods, both(o.onPod, s.machines.checker.ObservePod)), follow(w.nodes, both(o.onNode, s.machines.checker.ObserveNode)),
		follow(w.cniNodes, o.onCNINode), follow(w.policies, o.onPolicy),
		follow(w.eniConfigs, o.onENIConfig), follow(w.accounts, o.onAccount), follow(w.configMaps, o.onConfigMap),
		follow(w.groupsMissing, o.onEvent), follow(w.groupsOutdated, o.onEvent),
	)
}

// Checker returns the invariant checker, which the sandbox keeps informed.
func (s *Sandbox) Checker() *invariants.Checker { return s.observer.checker }

// Violations waits for the watches to catch up with the cluster, and returns
// every violation in its history so far. It leaves out leaks and drift, which
// are normal while the controller has work in progress.
func (s *Sandbox) Violations(ctx context.Context) ([]invariants.Violation, error) {
	for _, f := range s.watches.all() {
		if err := s.catchUp(ctx, f); err != nil {
			return nil, fmt.Errorf("catch up with the cluster: %w", err)
		}
	}
	return s.Checker().Violations(), nil
}

// CheckInvariants returns an error that lists every breach of the invariants.
// Work in progress looks like a leak or drift, so it gives a controller until ctx ends,
// and three minutes at most, to finish.
func (s *Sandbox) CheckInvariants(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	unsettled := func() error { return violationsError(append(s.Checker().Leaks(), s.Checker().Drift()...)) }
	for {
		found, err := s.Violations(ctx)
		if err != nil || len(found) > 0 {
			return errors.Join(err, violationsError(found))
		}
		if unsettled() == nil {
			return nil
		}
		// The next round checks the calls that the controller makes while it
		// finishes.
		if err := s.await(ctx, unsettled); err != nil {
			return err
		}
	}
}

func violationsError(found []invariants.Violation) error {
	if len(found) == 0 {
		return nil
	}
	var lines strings.Builder
	for _, violation := range found {
		lines.WriteString("\n  " + violation.String())
	}
	return fmt.Errorf("invariants do not hold:%s", lines.String())
}

func (o *observer) onPod(pod *corev1.Pod, deleted bool) {
	if deleted {
		o.checker.ObserveDeleted(pod)
	} else {
		o.checker.Observe(pod)
	}
}

func (o *observer) onEvent(event *corev1.Event, _ bool) {
	if event.Type == corev1.EventTypeWarning {
		o.checker.Warned(event.InvolvedObject.UID, event.Reason)
	}
}

func (o *observer) nodeJoining(name, instanceID, eniConfig string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.instances[name] = instanceID
	o.checker.SetNode(name, instanceID)
	if eniConfig != kubelet.DefaultENIConfig {
		eniConfig = ""
	}
	if eniConfig != o.rules.configByFallback[name] {
		o.rules.configByFallback = with(o.rules.configByFallback, name, eniConfig, false)
		o.publishRules(time.Now())
	}
}

func (o *observer) onNode(node *corev1.Node, deleted bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	// By now the name may belong to another instance.
	if deleted && o.instances[node.Name] == path.Base(node.Spec.ProviderID) {
		o.checker.RemoveNode(node.Name)
	}
	if config := node.Labels[eniConfigLabel]; config != o.rules.configByLabel[node.Name] {
		o.rules.configByLabel = with(o.rules.configByLabel, node.Name, config, false)
		o.publishRules(lastWrite(node))
	}
}

func (o *observer) onCNINode(node *v1alpha1.CNINode, _ bool) {
	var config string
	for _, feature := range node.Spec.Features {
		if feature.Name == v1alpha1.CustomNetworking {
			config = feature.Value
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if config != o.rules.configByFeature[node.Name] {
		o.rules.configByFeature = with(o.rules.configByFeature, node.Name, config, false)
		o.publishRules(lastWrite(node))
	}
}

func (o *observer) onPolicy(policy *v1beta1.SecurityGroupPolicy, deleted bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := client.ObjectKeyFromObject(policy).String()
	o.rules.policies = with(o.rules.policies, key, policy, deleted)
	o.publishRules(lastWrite(policy))
}

func (o *observer) onENIConfig(config *cniv1alpha1.ENIConfig, deleted bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.rules.configGroups = with(o.rules.configGroups, config.Name, config.Spec.SecurityGroups, deleted)
	o.publishRules(lastWrite(config))
}

func (o *observer) onAccount(account *corev1.ServiceAccount, deleted bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := client.ObjectKeyFromObject(account).String()
	if deleted || !maps.Equal(account.Labels, o.rules.accountLabels[key]) {
		o.rules.accountLabels = with(o.rules.accountLabels, key, account.Labels, deleted)
		o.publishRules(lastWrite(account))
	}
}

// publishRules gives the checker a snapshot of the security group rules, in
// force from the given time. The caller holds mu.
func (o *observer) publishRules(since time.Time) {
	o.checker.SetPolicies(since, o.rules.groupsOf)
	o.checker.SetNodeGroups(since, o.rules.groupsOfNode)
}

// lastWrite returns a time that is no later than the write that produced this version.
func lastWrite(object client.Object) time.Time {
	at := object.GetCreationTimestamp().Time
	for _, write := range object.GetManagedFields() {
		if write.Time != nil && write.Time.After(at) {
			at = write.Time.Time
		}
	}
	return at
}

func (o *observer) onConfigMap(config *corev1.ConfigMap, deleted bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	value, ok := configuredCoolDown(config.Data)
	if o.overrideStale = deleted || !ok; !o.overrideStale {
		o.override = value
	}
	o.checker.SetCoolDowns(o.coolDowns())
}

// configuring is called before settings are written to the ConfigMap. It tells
// the checker of a shorter cool-down at once, because the controller may see
// the change before the observer does.
func (o *observer) configuring(settings map[string]string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if value, ok := configuredCoolDown(settings); ok && value < o.coolDowns().Branch {
		o.override = value
		o.checker.SetCoolDowns(o.coolDowns())
	}
}

// controllerStarting updates the expected cool-downs from the flags of a
// controller that is starting. If other replicas are running, any of them may
// be the leader, so the checker expects the shortest cool-downs among them.
func (o *observer) controllerStarting(flags []string, alone bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	next := coolDownsOf(flags)
	if !alone {
		next = invariants.CoolDowns{Branch: min(next.Branch, o.flagged.Branch), Windows: min(next.Windows, o.flagged.Windows)}
	}
	o.flagged = next
	// A new process never saw a value that has since left the ConfigMap.
	if o.overrideStale && (alone || next.Branch < o.override) {
		o.override = 0
	}
	o.checker.SetCoolDowns(o.coolDowns())
}

func (o *observer) coolDowns() invariants.CoolDowns {
	current := o.flagged
	if o.override != 0 {
		current.Branch = o.override
	}
	return current
}

// configuredCoolDown reads the branch ENI cool-down from the ConfigMap's data,
// raised to the minimum of 30 s. It reports false if the key is missing or
// invalid.
func configuredCoolDown(data map[string]string) (time.Duration, bool) {
	seconds, err := strconv.ParseUint(trimQuotes(data["branch-eni-cooldown"]), 10, 31)
	return time.Duration(max(seconds, 30)) * time.Second, err == nil
}

// coolDownsOf returns the cool-downs that a controller's flags set, or their
// defaults.
func coolDownsOf(flags []string) invariants.CoolDowns {
	last := func(name string, value time.Duration) time.Duration {
		for _, text := range flagValues(flags, name) {
			if parsed, err := time.ParseDuration(text); err == nil {
				value = parsed
			}
		}
		return value
	}
	return invariants.CoolDowns{
		Branch:  last("branch-eni-cooldown", time.Minute),
		Windows: last("windows-address-cooldown", 30*time.Second),
	}
}
