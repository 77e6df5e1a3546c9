package workloads

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

const (
	configMap, secret = "ConfigMap", "Secret"

	// referenceTTL is how long ConfigMaps and Secrets that were found are taken to exist.
	referenceTTL = 30 * time.Second
	// configPoll is how often their data is read for a Workload that rolls out when it changes. Watching
	// them would be quicker, but the right to watch Secrets is the right to list them.
	configPoll = 10 * time.Second
)

// reference names a ConfigMap or Secret that a template uses.
type reference struct{ kind, name string }

// referenceCheck is the last look at a Workload's references that found all of the required ones.
type referenceCheck struct {
	generation int64
	validUntil time.Time
	digest     string
}

// referencesOf returns the ConfigMaps and Secrets that a pod uses. The value is true if it cannot start without that one.
func referencesOf(spec *corev1.PodSpec) map[reference]bool {
	required := map[reference]bool{}
	need := func(kind, name string, optional *bool) {
		if r := (reference{kind, name}); name != "" {
			required[r] = required[r] || !ptr.Deref(optional, false)
		}
	}
	for _, v := range spec.Volumes {
		switch {
		case v.ConfigMap != nil:
			need(configMap, v.ConfigMap.Name, v.ConfigMap.Optional)
		case v.Secret != nil:
			need(secret, v.Secret.SecretName, v.Secret.Optional)
		case v.CSI != nil && v.CSI.NodePublishSecretRef != nil:
			need(secret, v.CSI.NodePublishSecretRef.Name, nil)
		case v.Projected != nil:
			for _, source := range v.Projected.Sources {
				if r := source.ConfigMap; r != nil {
					need(configMap, r.Name, r.Optional)
				}
				if r := source.Secret; r != nil {
					need(secret, r.Name, r.Optional)
				}
			}
		}
	}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, source := range c.EnvFrom {
			if r := source.ConfigMapRef; r != nil {
				need(configMap, r.Name, r.Optional)
			}
			if r := source.SecretRef; r != nil {
				need(secret, r.Name, r.Optional)
			}
		}
		for _, variable := range c.Env {
			source := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if r := source.ConfigMapKeyRef; r != nil {
				need(configMap, r.Name, r.Optional)
			}
			if r := source.SecretKeyRef; r != nil {
				need(secret, r.Name, r.Optional)
			}
		}
	}
	return required
}

// checkReferences names, in missing, the required ConfigMaps and Secrets that do not exist. If the Workload rolls
// out when they change, it also returns a digest of their data. Otherwise it asks only for their metadata.
func (c *Controller) checkReferences(ctx context.Context, w *v1alpha1.Workload, last *referenceCheck) (digest string, missing, err error) {
	began := time.Now()
	if last.generation == w.Generation && began.Before(last.validUntil) {
		return last.digest, nil, nil
	}
	required, follow := referencesOf(&w.Spec.Template.Spec), w.Spec.Rollout.OnConfigChange
	var absent []string
	sum := sha256.New()
	for _, r := range slices.SortedFunc(maps.Keys(required), func(a, b reference) int {
		return cmp.Or(strings.Compare(a.kind, b.kind), strings.Compare(a.name, b.name))
	}) {
		var err error
		if follow {
			err = c.hashData(ctx, w.Namespace, r, sum)
		} else if required[r] {
			_, err = c.Metadata.Resource(corev1.SchemeGroupVersion.WithResource(strings.ToLower(r.kind)+"s")).Namespace(w.Namespace).Get(ctx, r.name, metav1.GetOptions{})
		}
		switch {
		case err == nil, apierrors.IsNotFound(err) && !required[r]:
		case apierrors.IsNotFound(err):
			absent = append(absent, fmt.Sprintf("%s %s is missing", r.kind, r.name))
		case transient(err):
			return "", nil, fmt.Errorf("look for %s %s: %w", r.kind, r.name, err)
		default:
			absent = append(absent, fmt.Sprintf("%s %s cannot be looked up: %v", r.kind, r.name, err))
		}
	}
	if len(absent) > 0 {
		return "", errors.New(strings.Join(absent, "; ")), nil
	}
	*last = referenceCheck{generation: w.Generation, validUntil: began.Add(referenceTTL)}
	if follow {
		last.digest, last.validUntil = hex.EncodeToString(sum.Sum(nil)[:16]), began.Add(configPoll)
	}
	return last.digest, nil, nil
}

// hashData writes an object's data to the hash. Its labels and annotations are left out, so that changing them restarts nothing.
func (c *Controller) hashData(ctx context.Context, namespace string, r reference, sum hash.Hash) error {
	var content struct {
		Name   string
		Salt   types.UID
		Text   map[string]string
		Binary map[string][]byte
	}
	content.Name = r.kind + "/" + r.name
	if r.kind == configMap {
		found, err := c.Kube.CoreV1().ConfigMaps(namespace).Get(ctx, r.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		content.Text, content.Binary = found.Data, found.BinaryData
	} else {
		found, err := c.Kube.CoreV1().Secrets(namespace).Get(ctx, r.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		// Whoever can read pods sees the digest. Without the Secret's UID they cannot use it to test guesses at a password.
		content.Salt, content.Binary = found.UID, found.Data
	}
	return json.NewEncoder(sum).Encode(content)
}
