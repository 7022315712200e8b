{{- include "tailrace.check" . }}
{{- $file := fromYaml .Values.pipeline }}
{{- $settings := omit ($file.console | default dict) "listen" }}
{{- /* Without a token it stays on loopback, where only kubectl port-forward reaches it. */}}
{{- $local := empty $settings.token }}
{{- $args := list "--listen" (print (ternary "127.0.0.1" .Values.console.host $local) ":8321") }}
{{- $reads := list $settings $file.alerts }}
{{- $role := dict "root" . "file" $file "component" "console" "args" $args "reads" $reads "deploy" dict "port" 8321 "local" $local }}
{{- include "tailrace.deployment" $role }}
{{- if not $local }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tailrace.name" (list . "console") }}
  labels:
    {{- include "tailrace.selector" $role | nindent 4 }}
spec:
  selector:
    {{- include "tailrace.selector" $role | nindent 4 }}
  ports: [{name: console, port: 8321, targetPort: http}]
{{- end }}
