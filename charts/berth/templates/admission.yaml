{{- /* The admission policies that the sandbox installs too. */}}
{{- $names := list }}
{{- if include "berth.surges" . }}{{ $names = append $names "surge" }}{{ end }}
{{- if .Values.podNetwork.enabled }}{{ $names = concat $names (list "pod-groups" "valid-policies") }}{{ end }}
{{- range $names }}
{{- $file := printf "admission/%s.yaml" . }}
{{- range $.Files.Get $file | required (printf "the chart lacks %s" $file) | replace "BERTH_USER" (include "berth.user" $) | replace "BERTH_INTERRUPTIONS" (toString $.Values.interruptions.enabled) | splitList "\n---" }}
{{- $object := fromYaml . }}
{{- $_ := set $object.metadata "labels" (include "berth.labels" $ | fromYaml) }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
