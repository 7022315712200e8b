{{- include "tailrace.check" . }}
{{- $file := fromYaml .Values.pipeline }}
{{- range $name, $target := $file.targets }}
{{- with ($target.deploy | default dict).autoscale }}
{{- $_ := include "tailrace.token" $file }}
{{- $pipeline := printf `pipeline="%s"` (include "tailrace.pipeline" $) }}
{{- $own := printf `%s, target="%s"` $pipeline $name }}
{{- $deployment := include "tailrace.name" (list $ (print "writer-" $name)) }}
{{- $least := dig "replicas" $.Values.writer.replicas $target.deploy | int | max 1 }}
{{- $lag := .lag | default "30s" }}
{{- $unit := get (dict "s" 1 "m" 60 "h" 3600 "d" 86400) (regexFind "[smhd]" $lag) }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ include "tailrace.slug" (print "keda-hpa-" $deployment) | trimPrefix "keda-hpa-" }}
  labels:
    {{- include "tailrace.selector" (dict "root" $ "component" "writer" "target" $name) | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ $deployment }}}
  minReplicaCount: {{ $least }}
  {{- /* Processes beyond the number of channels would only stand by. */}}
  maxReplicaCount: {{ .max_replicas | default (int $file.channels) | default 4 | int | max $least }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp: {stabilizationWindowSeconds: 60}
        scaleDown: {stabilizationWindowSeconds: 600}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ quote .prometheus }}
        threshold: {{ mul (regexFind `\d+` $lag) $unit | quote }}
        {{- /* More writers cannot mend capture's lag, a pause or a stall. KEDA takes no answer for 0. */}}
        query: >-
          clamp_min(max(tailrace_lag_seconds{ {{- $own -}} }) - max(tailrace_capture_lag_seconds{ {{- $pipeline -}} }), 0)
          unless max(tailrace_paused{ {{- $own -}} }) == 1
          unless max(tailrace_stalled{ {{- $pipeline }}, target=~"|{{ $name }}"}) == 1
{{- end }}
{{- end }}
