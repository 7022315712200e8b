{{- include "tailrace.check" . }}
{{- if .Values.apply.enabled }}
{{- $file := fromYaml .Values.pipeline }}
{{- $reads := list $file.source $file.schema_registry $file.mask_secret }}
{{- $role := dict "root" . "file" $file "component" "apply" "args" (list "--rollout") "reads" $reads "deploy" dict }}
{{- $pod := include "tailrace.pod" $role | trim }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so each version has a name of its own. */}}
  name: {{ include "tailrace.name" (list . (print "apply-" (print .Values.pipeline $pod | sha256sum | trunc 8))) }}
  labels:
    {{- include "tailrace.selector" $role | nindent 4 }}
  {{- if .Release.IsUpgrade }}
  {{- /* An upgrade waits for its outcome. A first install does not, since Kafka may be on its way too. */}}
  annotations:
    helm.sh/hook: post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation
  {{- end }}
spec:
  backoffLimit: 12
  {{- /* Soon gone, so that going back to this version runs it again. */}}
  ttlSecondsAfterFinished: 30
  template:
    {{- $pod | nindent 4 }}
{{- end }}
