{{/* Kubernetes adds 11 characters to a StatefulSet's name, in a label that holds 63. */}}
{{- define "sublet.name" -}}
{{- contains "sublet" .Release.Name | ternary .Release.Name (print .Release.Name "-sublet") | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "sublet.selector" -}}
app.kubernetes.io/name: sublet
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sublet.labels" -}}
{{ include "sublet.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Helm reads a file's numbers as floats, and would print a million as 1e+06. */}}
{{- define "sublet.text" -}}
{{- if kindIs "float64" . }}{{ int64 . }}{{ else }}{{ . }}{{ end -}}
{{- end }}

{{- define "sublet.image" -}}
{{- $repository := required "image.repository is required: no image is published, so build the Dockerfile and push it" .Values.image.repository -}}
{{- $repository }}:{{ required "image.tag is required" .Values.image.tag | include "sublet.text" -}}
{{- end }}

{{/* A server that is told one of its names refuses all others, so it is told the Service's too. */}}
{{- define "sublet.publicURLs" -}}
{{- $urls := .Values.publicURLs -}}
{{- if .Values.ingress.enabled -}}
  {{- $urls = prepend $urls (print .Values.ingress.scheme "://" .Values.ingress.host) -}}
{{- end -}}
{{- if $urls -}}
  {{- $namespace := print "." .Release.Namespace -}}
  {{- range list "" $namespace (print $namespace ".svc") (print $namespace ".svc." .Values.clusterDomain) -}}
    {{- $urls = append $urls (printf "http://%s%s:%d" (include "sublet.name" $) . (int $.Values.service.port)) -}}
  {{- end -}}
{{- end -}}
{{- join "," $urls -}}
{{- end }}
