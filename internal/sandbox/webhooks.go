package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/berth-k8s/berth/internal/chart"
	"github.com/berth-k8s/berth/internal/surge/eviction"
)

const podGuard = "vpod.vpc.k8s.aws"

// PointWebhooksAt registers the chart's webhooks, and sends them to a loopback HOST:PORT, whose
// certificate must come from WriteServingCert. The API server follows within
// moments; WaitForWebhooks confirms that something answers.
func (s *Sandbox) PointWebhooksAt(ctx context.Context, address string) error {
	if parsed, err := netip.ParseAddrPort(address); err != nil || !parsed.Addr().IsLoopback() {
		return fmt.Errorf("webhooks need a loopback address such as 127.0.0.1:9443, not %q", address)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	parts := []string{podNetwork}
	if s.evictionWebhook {
		parts = append(parts, chart.Evictions)
	}
	hooks, err := chart.Webhooks(metav1.NamespaceSystem, controllerAccount, parts...)
	if err != nil {
		return err
	}
	// A sandbox has no Service networking, so the webhooks are called by URL.
	redirect := func(config *admissionv1.WebhookClientConfig) {
		// Berth sets the eviction webhook's path itself, but only after a delay.
		// Setting it here avoids a moment without a path each time the address
		// changes.
		path := ptr.Deref(config.Service.Path, s.evictionPath)
		*config = admissionv1.WebhookClientConfig{URL: new("https://" + address + path), CABundle: s.controlPlane.CA()}
	}
	for i := range hooks.Mutating {
		redirect(&hooks.Mutating[i].ClientConfig)
	}
	for i := range hooks.Validating {
		redirect(&hooks.Validating[i].ClientConfig)
	}

	// The name matters, since mutating webhooks run in the order of their configurations' names.
	named := metav1.ObjectMeta{Name: "berth"}
	mutating, validating := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: named}, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: named}
	_, errMutating := controllerutil.CreateOrUpdate(ctx, s.Client, mutating, func() error {
		mutating.Webhooks = hooks.Mutating
		return nil
	})
	_, errValidating := controllerutil.CreateOrUpdate(ctx, s.Client, validating, func() error {
		validating.Webhooks = hooks.Validating
		return nil
	})
	if err := errors.Join(errMutating, errValidating); err != nil {
		return fmt.Errorf("install the webhook configurations: %w", err)
	}
	s.webhookTarget = address
	return nil
}

// WaitForWebhooks waits until the API server's calls reach the webhooks of each of the replica's parts.
func (c *Controller) WaitForWebhooks(ctx context.Context) error {
	s := c.sandbox
	if c.ServesPodNetwork() {
		if err := s.WaitForWebhooks(ctx); err != nil {
			return err
		}
	}
	if !c.surgesEvictions() {
		return nil
	}
	probe := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: eviction.ProbePod},
		DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
	}
	return s.await(ctx, func() error {
		err := s.Clientset.CoreV1().Pods(probe.Namespace).EvictV1(ctx, probe)
		if err != nil && strings.Contains(err.Error(), eviction.ProbeReply) {
			return nil
		}
		return errors.Join(errors.New("the eviction webhook does not answer"), err)
	})
}

// WaitForWebhooks waits until the API server's calls reach pod network's
// webhooks. The webhooks fail open, so only a rejection proves that they
// answer. It therefore creates, in a dry run, a pod that sets its own ENI
// annotation, which the webhook rejects. The pod uses the host's network so
// that no SecurityGroupPolicy makes the API server reject it first.
func (s *Sandbox) WaitForWebhooks(ctx context.Context) error {
	probe := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "webhook-probe-", Annotations: map[string]string{PodENI: "[]"}},
		Spec:       corev1.PodSpec{HostNetwork: true, Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
	}
	return s.await(ctx, func() error {
		_, err := s.Clientset.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		// Only the message says which webhook refused.
		if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && strings.Contains(refusal.Status().Message, podGuard) {
			return nil
		}
		return errors.Join(errors.New("the webhooks do not answer"), err)
	})
}
