package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cniv1alpha1 "github.com/berth-k8s/berth/api/cni/v1alpha1"
	"github.com/berth-k8s/berth/api/v1alpha1"
	vpcv1alpha1 "github.com/berth-k8s/berth/api/vpcresources/v1alpha1"
	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/cli/inspect"
	"github.com/berth-k8s/berth/internal/input"
)

// addKubeFlags gives a command kubectl's flags for choosing a cluster.
func addKubeFlags(cmd *cobra.Command, kube *genericclioptions.ConfigFlags) {
	kube.AddFlags(cmd.Flags())
	completeFlag(cmd, "namespace", completeNames(kube, "Namespace"))
	completeFlag(cmd, "context", completeContexts(kube))
}

// connect returns a client for the cluster that kubectl's flags select. Each
// request is limited by --request-timeout if that is given, and otherwise by
// timeout, where 0 means no limit.
func connect(kube *genericclioptions.ConfigFlags, timeout time.Duration) (client.WithWatch, *rest.Config, error) {
	silenceClients()
	loader := kube.ToRawKubeConfigLoader()
	// Without this check, kubectl's flags fall back to localhost:8080.
	if raw, err := loader.RawConfig(); err == nil && *kube.APIServer == "" && os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		switch {
		case len(raw.Clusters) == 0:
			return nil, nil, fmt.Errorf("no cluster is configured: set --kubeconfig or %s", clientcmd.RecommendedConfigPathEnvVar)
		case raw.CurrentContext == "" && *kube.Context == "" && *kube.ClusterName == "":
			return nil, nil, errors.New("the kubeconfig has no current context: choose one with --context")
		}
	}
	config, err := kube.ToRESTConfig()
	if err != nil {
		return nil, nil, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	config.QPS, config.Timeout = -1, cmp.Or(max(config.Timeout, 0), timeout)
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme, vpcv1alpha1.AddToScheme, v1beta1.AddToScheme, cniv1alpha1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return nil, nil, fmt.Errorf("registering kinds: %w", err)
	}
	c, err := client.NewWithWatch(config, client.Options{Scheme: scheme})
	return c, config, err
}

// clusterFlags are what status, get, explain and doctor share.
type clusterFlags struct {
	kube          *genericclioptions.ConfigFlags
	controllerURL string
}

const (
	controllerURLVariable = "BERTH_CONTROLLER_URL"
	// inspectTimeout is the default timeout of a request. It is longer than the
	// API server may wait for two webhooks, at 10 s each.
	inspectTimeout = 25 * time.Second
)

func addClusterFlags(cmd *cobra.Command) *clusterFlags {
	f := &clusterFlags{kube: genericclioptions.NewConfigFlags(false)}
	addKubeFlags(cmd, f.kube)
	cmd.Flags().Lookup("request-timeout").Usage = fmt.Sprintf("how long to wait for each request; 0 means %s", inspectTimeout)
	cmd.Flags().StringVar(&f.controllerURL, "controller-url", "",
		"URL of the controller's --introspect-bind-addr (default: "+controllerURLVariable+", then a port-forward to the leader's pod)")
	return f
}

func (f *clusterFlags) cluster() (inspect.Cluster, error) {
	address, err := cleanURL(cmp.Or(f.controllerURL, os.Getenv(controllerURLVariable)))
	if err != nil {
		return inspect.Cluster{}, fmt.Errorf("--controller-url or %s: %w", controllerURLVariable, err)
	}
	c, config, err := connect(f.kube, inspectTimeout)
	return inspect.Cluster{Client: c, Config: config, ControllerURL: address}, err
}

// namespaceOr returns the namespace given, or else the kubeconfig's.
func (f *clusterFlags) namespaceOr(given string) (string, error) {
	if given != "" {
		return given, nil
	}
	namespace, _, err := f.kube.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return "", fmt.Errorf("loading the kubeconfig: %w", err)
	}
	return namespace, nil
}

// cleanURL validates and normalises the controller's URL. It also accepts
// HOST:PORT, the form that --introspect-bind-addr takes.
func cleanURL(typed string) (string, error) {
	text := input.Unquote(typed)
	if text == "" {
		return "", nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" || u.Fragment != "" {
		return "", fmt.Errorf("%q is not a URL such as http://127.0.0.1:22775", typed)
	}
	return strings.TrimRight(u.String(), "/"), nil
}
