package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	cniv1alpha1 "github.com/berth-k8s/berth/api/cni/v1alpha1"
	berth "github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/api/vpcresources/v1alpha1"
	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/sandbox/controlplane"
)

// Masters is the group whose members RBAC lets do anything. Webhooks still apply to them.
const Masters = controlplane.Masters

// Files and folders in the state folder.
const (
	adminKubeconfig      = "admin.kubeconfig"
	controllerKubeconfig = "controller.kubeconfig"
	webhookCerts         = "webhook-certs"
)

// Access holds the Kubernetes clients of one user. They have no rate limit and
// no cache.
type Access struct {
	Config    *rest.Config
	Clientset kubernetes.Interface
	// Client knows Kubernetes' kinds and those under api/.
	Client client.WithWatch
}

// As returns clients for any user, who may do what RBAC grants to that name or those groups.
func (s *Sandbox) As(user string, groups ...string) (Access, error) {
	config, err := s.controlPlane.Config(user, groups...)
	if err != nil {
		return Access{}, err
	}
	config.WarningHandlerWithContext = rest.NoWarnings{}
	kinds := runtime.NewScheme()
	errScheme := errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds), v1beta1.AddToScheme(kinds), cniv1alpha1.AddToScheme(kinds), berth.AddToScheme(kinds))
	generic, errClient := client.NewWithWatch(config, client.Options{Scheme: kinds})
	clientset, errClientset := kubernetes.NewForConfig(config)
	if err := errors.Join(errScheme, errClient, errClientset); err != nil {
		return Access{}, fmt.Errorf("make clients for %q: %w", user, err)
	}
	return Access{Config: config, Clientset: clientset, Client: generic}, nil
}

// Kubeconfig writes a kubeconfig for any user and returns its path.
func (s *Sandbox) Kubeconfig(user string, groups ...string) (string, error) {
	file, err := os.CreateTemp(s.folder.state, "user-*.kubeconfig")
	if err == nil {
		err = file.Close()
	}
	if err != nil {
		return "", fmt.Errorf("create a kubeconfig: %w", err)
	}
	return file.Name(), s.controlPlane.WriteKubeconfig(file.Name(), user, groups...)
}

// WriteServingCert creates dir and puts in it a tls.crt and tls.key that the
// webhook configurations trust on loopback.
func (s *Sandbox) WriteServingCert(dir string) error { return s.controlPlane.WriteServingCert(dir) }

// grantAccess writes the kubeconfigs of the admin and the controller, and the
// webhook's certificate. Unless the caller manages RBAC, it also installs the
// admission policies and grants the controller the rules of all its default
// parts, because the flags of a controller that a user starts from a shell are
// not known.
func (s *Sandbox) grantAccess(ctx context.Context, interruptions bool) error {
	state := s.folder.state
	err := errors.Join(
		s.controlPlane.WriteKubeconfig(filepath.Join(state, adminKubeconfig), adminUser, Masters),
		s.controlPlane.WriteKubeconfig(filepath.Join(state, controllerKubeconfig), ControllerUser, "system:serviceaccounts", "system:serviceaccounts:kube-system"),
		s.WriteServingCert(filepath.Join(state, webhookCerts)),
	)
	if err == nil && !s.rbac.external {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: controllerAccount}}
		err = errors.Join(s.installAdmissionPolicies(ctx, interruptions), s.grantRules(ctx, scopeOf(nil)), s.Client.Create(ctx, account))
	}
	if err != nil {
		return fmt.Errorf("set up the sandbox's users: %w", err)
	}
	return nil
}

// Configure sets keys of the ConfigMap kube-system/amazon-vpc-cni, and creates it if need be.
func (s *Sandbox) Configure(ctx context.Context, settings map[string]string) error {
	s.observer.configuring(settings)
	return s.editConfig(ctx, func(data map[string]string) { maps.Copy(data, settings) })
}

func (s *Sandbox) editConfig(ctx context.Context, edit func(map[string]string)) error {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultBackoff, raced, func() error {
		config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: configMapName}}
		_, err := controllerutil.CreateOrUpdate(ctx, s.Client, config, func() error {
			if config.Data == nil {
				config.Data = map[string]string{}
			}
			edit(config.Data)
			return nil
		})
		return err
	})
	if err != nil {
		return fmt.Errorf("edit ConfigMap %s: %w", configMapName, err)
	}
	return nil
}
