{{- include "tailrace.check" . }}
{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- $_ := include "tailrace.token" (fromYaml $.Values.pipeline) }}
{{- $rules := $.Files.Get "alert-rules.yaml" | replace "PIPELINE" (include "tailrace.pipeline" $) }}
{{- $rules = $rules | replace "LAG_SECONDS" (toString (int .lagSeconds)) | replace "LEFT_SECONDS" (toString (int .retentionLeftSeconds)) }}
{{- $rules = $rules | replace "WAL_BYTES" (printf "%ve9" .walRetainedGB) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "tailrace.name" (list $ "alerts") }}
  labels:
    {{- merge (include "tailrace.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  {{- fromYaml $rules | toYaml | nindent 2 }}
{{- end }}
{{- end }}
