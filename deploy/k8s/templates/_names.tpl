{{/* A name as Kubernetes takes it. One that has to be changed gets a digest, so that no two come out alike. */}}
{{- define "tailrace.slug" -}}
{{- if regexMatch "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$" . }}{{ . }}
{{- else }}{{ lower . | replace "_" "-" | trunc 54 | trimAll "-" }}-{{ sha256sum . | trunc 8 }}
{{- end }}
{{- end }}

{{- define "tailrace.pipeline" -}}
{{- (fromYaml .Values.pipeline).name }}
{{- end }}

{{/* Takes (list $ PART). */}}
{{- define "tailrace.name" -}}
{{- include "tailrace.slug" (printf "tailrace-%s-%s" (include "tailrace.pipeline" (first .)) (last .)) }}
{{- end }}

{{- define "tailrace.secret" -}}
{{- .Values.secret | default (include "tailrace.slug" (print "tailrace-" (include "tailrace.pipeline" .))) }}
{{- end }}

{{- define "tailrace.labels" -}}
app.kubernetes.io/name: tailrace
app.kubernetes.io/instance: {{ include "tailrace.slug" (include "tailrace.pipeline" .) | quote }}
{{- end }}

{{/* Takes a role: see _pod.tpl. */}}
{{- define "tailrace.selector" -}}
{{ include "tailrace.labels" .root }}
app.kubernetes.io/component: {{ .component }}
{{- with .target }}
tailrace/target: {{ include "tailrace.slug" . | quote }}
{{- end }}
{{- end }}
