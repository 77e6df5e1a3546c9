package inspect

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/chart"
)

// checkCRDs checks that the parts' CRDs are installed, and are not older than
// this binary.
func (c Cluster) checkCRDs(ctx context.Context, in installation) []result {
	const check = "crds"
	if len(in.Parts) == 0 {
		return []result{{failed, check, "none of Berth's CRDs is installed", "install the chart"}}
	}
	var present, missing []string
	for _, part := range in.Parts {
		for _, kind := range kindsOf[part] {
			switch err := c.serves(kind); {
			case slices.Contains(present, kind.Kind) || slices.Contains(missing, kind.Kind):
			case err == nil:
				present = append(present, kind.Kind)
			case absent(err):
				missing = append(missing, kind.Kind)
			default:
				return []result{readFailure(check, "the API server's kinds", err)}
			}
		}
	}
	if len(missing) > 0 {
		return []result{{failed, check, "not installed: " + strings.Join(missing, ", "), "install or upgrade the chart with that part on, and restart the controller"}}
	}
	outdated, err := c.outdatedFields(ctx, present)
	switch {
	case err != nil:
		return []result{readFailure(check, "CustomResourceDefinitions, to compare their fields", err)}
	case len(outdated) > 0:
		return []result{{warned, check, "older than this binary, so the API server drops " + some(outdated, 3), "upgrade the chart, or use the berth of the controller's version"}}
	}
	return []result{{passed, check, strings.Join(present, ", "), ""}}
}

// outdatedFields returns the fields of Berth's own kinds that this binary knows and the cluster does not.
func (c Cluster) outdatedFields(ctx context.Context, kinds []string) (fields []string, err error) {
	files, err := fs.Glob(chart.CRDs, "*/"+v1alpha1.GroupVersion.Group+"_*.yaml")
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		var want, have apiextensionsv1.CustomResourceDefinition
		data, err := chart.CRDs.ReadFile(file)
		if err := errors.Join(err, yaml.Unmarshal(data, &want)); err != nil {
			return nil, fmt.Errorf("%s in this binary: %w", file, err)
		}
		if kind := want.Spec.Names.Kind; slices.Contains(kinds, kind) {
			if err := c.Client.Get(ctx, client.ObjectKeyFromObject(&want), &have); err != nil {
				return nil, err
			}
			fields = append(fields, missingFields(kind, schemaOf(&want), schemaOf(&have))...)
		}
	}
	return fields, nil
}

func schemaOf(crd *apiextensionsv1.CustomResourceDefinition) *apiextensionsv1.JSONSchemaProps {
	for _, version := range crd.Spec.Versions {
		if version.Name == v1alpha1.GroupVersion.Version && version.Schema != nil {
			return version.Schema.OpenAPIV3Schema
		}
	}
	return nil
}

// missingFields returns the paths of the fields that are in the schema want and
// not in have.
func missingFields(path string, want, have *apiextensionsv1.JSONSchemaProps) (missing []string) {
	if want == nil || have == nil {
		return nil
	}
	if want.Items != nil && have.Items != nil {
		return missingFields(path+"[]", want.Items.Schema, have.Items.Schema)
	}
	for _, name := range slices.Sorted(maps.Keys(want.Properties)) {
		if had, ok := have.Properties[name]; ok {
			missing = append(missing, missingFields(path+"."+name, new(want.Properties[name]), &had)...)
		} else {
			missing = append(missing, path+"."+name)
		}
	}
	return missing
}
