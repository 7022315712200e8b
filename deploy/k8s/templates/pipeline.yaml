{{- include "tailrace.check" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tailrace.name" (list . "pipeline") }}
  labels:
    {{- include "tailrace.labels" . | nindent 4 }}
data:
  {{- dict "pipeline.yaml" .Values.pipeline | toYaml | nindent 2 }}
