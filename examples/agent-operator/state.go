package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/berth-k8s/berth/pkg/workload"
)

// state is the workload.OperatorClient and workload.VersionGetter. It uses a ConfigMap where a
// larger operator would have a custom resource.
type state struct {
	ctx        context.Context
	configMaps coreclient.ConfigMapInterface
}

func (s *state) GetOperatorState() (*workload.OperatorSpec, *workload.OperatorStatus, string, error) {
	configMap, err := s.configMaps.Get(s.ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, "", err
	}
	status := &workload.OperatorStatus{}
	if err := json.Unmarshal([]byte(cmp.Or(configMap.Data["status"], "{}")), status); err != nil {
		return nil, nil, "", fmt.Errorf("read the key status of ConfigMap %s: %w", name, err)
	}
	typed := workload.ManagementState(strings.TrimSpace(configMap.Data["managementState"]))
	return &workload.OperatorSpec{ManagementState: cmp.Or(typed, workload.Managed)}, status, configMap.ResourceVersion, nil
}

func (s *state) UpdateOperatorStatus(resourceVersion string, status *workload.OperatorStatus) (*workload.OperatorStatus, error) {
	text, err := json.MarshalIndent(status, "", "  ")
	if err != nil {
		return nil, err
	}
	return status, s.set("status", string(text), resourceVersion)
}

// SetVersion need not retry, because the next sync calls it again.
func (s *state) SetVersion(_, version string) {
	if err := s.set("version", version, ""); err != nil {
		klog.FromContext(s.ctx).Error(err, "Failed to record the version")
	}
}

// set writes one key. If resourceVersion is not empty, the write fails unless the ConfigMap still has it.
func (s *state) set(key, value, resourceVersion string) error {
	patch, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Data     map[string]string `json:"data"`
	}{metav1.ObjectMeta{ResourceVersion: resourceVersion}, map[string]string{key: value}})
	if err == nil {
		_, err = s.configMaps.Patch(s.ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}
