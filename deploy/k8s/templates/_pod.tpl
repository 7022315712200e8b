{{/*
A role is a map of:
  root, file    the chart's context, and the parsed pipeline file
  component     capture, router, writer, scrub, console or apply
  target        a writer's
  args          what follows the file on its command line
  reads         what it reads of the file at its start, beside kafka and redis. A change of that restarts it,
                and it gets the variables and files that are named there.
  deploy        as a target's `deploy`
  port, local   where it answers probes, and whether only on loopback
*/}}

{{- define "tailrace.pod" -}}
{{- $values := .root.Values }}
{{- $reads := list (pick .file "name" "kafka" "redis") .reads }}
{{- $files := include "tailrace.files" (list . $reads) | fromJson }}
metadata:
  labels:
    {{- include "tailrace.selector" . | nindent 4 }}
  annotations:
    {{- merge (dict "tailrace/settings" (toJson $reads | sha256sum)) $values.podAnnotations | toYaml | nindent 4 }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ int $values.terminationGracePeriodSeconds }}
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
    {{- with $values.user }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with $values.imagePullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  {{- with .deploy.service_account | default $values.serviceAccountName }}
  serviceAccountName: {{ quote . }}
  {{- end }}
  {{- with .deploy.node_selector | default $values.nodeSelector }}
  nodeSelector: {{ toJson . }}
  {{- end }}
  {{- with .deploy.tolerations | default $values.tolerations }}
  tolerations: {{ toJson . }}
  {{- end }}
  {{- if .port }}
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels:
                {{- include "tailrace.selector" . | nindent 16 }}
  {{- else }}
  restartPolicy: Never
  {{- end }}
  containers:
    - name: {{ .component }}
      image: {{ .deploy.image | default $values.image | default (print "tailrace:" .root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $values.imagePullPolicy }}
      command: [tailrace]
      args: {{ concat (list .component "/pipeline/pipeline.yaml") .args | toJson }}
      workingDir: /tmp
      env:
        {{- include "tailrace.env" (list . $reads) | trim | nindent 8 }}
      {{- if .port }}
      {{- include "tailrace.probes" . | trim | nindent 6 }}
      {{- end }}
      resources: {{ .deploy.resources | default (get $values .component).resources | toJson }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: pipeline, mountPath: /pipeline, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        {{- range $path, $_ := $files }}
        - {name: file-{{ sha256sum $path | trunc 8 }}, mountPath: {{ quote $path }}, subPath: file, readOnly: true}
        {{- end }}
        {{- range $path, $_ := .deploy.volumes }}
        - {name: own-{{ sha256sum $path | trunc 8 }}, mountPath: {{ quote $path }}}
        {{- end }}
  volumes:
    - name: pipeline
      configMap: {name: {{ include "tailrace.name" (list .root "pipeline") }}}
    - name: tmp
      emptyDir: {}
    {{- range $path, $place := $files }}
    - name: file-{{ sha256sum $path | trunc 8 }}
      secret:
        secretName: {{ quote $place.secret }}
        {{- /* 0440: libpq refuses a key that others can read */}}
        defaultMode: 288
        items: [{key: {{ quote $place.key }}, path: file}]
    {{- end }}
    {{- range $path, $source := .deploy.volumes }}
    - {{ merge (dict "name" (print "own-" (sha256sum $path | trunc 8))) $source | toJson }}
    {{- end }}
{{- end }}

{{/* Takes (list ROLE READS). */}}
{{- define "tailrace.env" -}}
{{- $role := first . }}
{{- $env := dict "HOME" (dict "value" "/tmp") "TAILRACE_DATA" (dict "value" "/tmp/data") "TAILRACE_LOG" (dict "value" "json") }}
{{- $_ := set $env "POD_IP" (dict "valueFrom" (dict "fieldRef" (dict "fieldPath" "status.podIP"))) }}
{{- $wanted := dict }}
{{- range include "tailrace.variables" (list (last .) (include "tailrace.common" $role.file | fromJson)) | splitList " " | compact }}
  {{- $_ := set $wanted . (printf "${%s}" .) }}
{{- end }}
{{- range $name, $value := mergeOverwrite $wanted ($role.deploy.env | default dict) }}
  {{- if $variable := include "tailrace.variable" $value }}
    {{- $key := include "tailrace.secretKey" (list $role.root $variable) | fromJson }}
    {{- $_ := set $env $name (dict "valueFrom" (dict "secretKeyRef" $key)) }}
  {{- else if include "tailrace.variables" $value }}
    {{- fail (printf "targets.%s.deploy.env.%s must be plain text, or one ${VARIABLE} alone" $role.target $name) }}
  {{- else }}
    {{- $text := kindIs "string" $value | ternary $value (toJson $value) }}
    {{- $_ := set $env $name (dict "value" ($text | replace "$${" "${" | replace "$" "$$")) }}
  {{- end }}
{{- end }}
{{- range $name, $entry := $env }}
- {{ set $entry "name" $name | toJson }}
{{- end }}
{{- end }}

{{/* /healthz fails for a stuck loop alone, so no threshold has to outlast a long ALTER or a server that is down. */}}
{{- define "tailrace.probes" -}}
{{- $role := . }}
ports: [{name: http, containerPort: {{ .port }}}]
{{- range list (list "startup" "healthz" 2 90) (list "liveness" "healthz" 15 4) (list "readiness" "readyz" 10 3) }}
{{ index . 0 }}Probe:
  {{- if $role.local }}
  exec:
    command: [python, -c, "from http.client import HTTPConnection as C; c = C('127.0.0.1', {{ $role.port }}); c.request('GET', '/{{ index . 1 }}'); assert c.getresponse().status == 200"]
  {{- else }}
  httpGet: {path: /{{ index . 1 }}, port: http}
  {{- end }}
  periodSeconds: {{ index . 2 }}
  failureThreshold: {{ index . 3 }}
  timeoutSeconds: 10
{{- end }}
{{- end }}

{{/* A new pod stands by, or takes its share, before an old one is told to stop. */}}
{{- define "tailrace.deployment" -}}
{{- $name := include "tailrace.name" (list .root (compact (list .component .target) | join "-")) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels:
    {{- include "tailrace.selector" . | nindent 4 }}
spec:
  {{- if not .deploy.autoscale }}
  replicas: {{ dig "replicas" (dig .component "replicas" 1 .root.Values.AsMap) .deploy | int }}
  {{- end }}
  {{- if contains `"persistentVolumeClaim"` (toJson .deploy.volumes) }}
  {{- /* the new pod may not get the volume while the old one has it */}}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  {{- end }}
  selector:
    matchLabels:
      {{- include "tailrace.selector" . | nindent 6 }}
  template:
    {{- include "tailrace.pod" . | trim | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels:
    {{- include "tailrace.selector" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tailrace.selector" . | nindent 6 }}
{{- end }}
