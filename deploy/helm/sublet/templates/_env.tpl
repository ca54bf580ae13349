{{/* The server's settings. They are variables, so that "sublet doctor" in a pod has them too. */}}
{{- define "sublet.env" -}}
{{- $secret := required "existingSecret is required: the name of a Secret with SUBLET_DATABASE_URL and SUBLET_MASTER_KEY" .Values.existingSecret -}}
- name: SUBLET_NODE_NAME
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
# With no port, an address of either family needs no brackets. The server adds the one that it listens on.
- name: SUBLET_ADVERTISE
  valueFrom:
    fieldRef: {fieldPath: status.podIP}
{{- range $key := list "SUBLET_DATABASE_URL" "SUBLET_MASTER_KEY" "SUBLET_OLD_MASTER_KEY" }}
- name: {{ $key }}
  valueFrom:
    secretKeyRef: {name: {{ quote $secret }}, key: {{ $key }}, optional: {{ eq $key "SUBLET_OLD_MASTER_KEY" }}}
{{- end }}

{{- $inSecret := "put it in the Secret that existingSecret names" }}
{{- $fixed := "the chart sets it" }}
{{- $noTLS := "the probes speak plain HTTP, so end TLS at the ingress" }}
{{- $refused := dict
  "database-url" $inSecret "master-key" $inSecret "old-master-key" $inSecret
  "node-name" $fixed "advertise" $fixed "listen" $fixed "plain-http" $fixed "state" $fixed "tls-cert" $noTLS "tls-key" $noTLS
  "drain-time" "use drainSeconds" "metrics-listen" "use metrics.enabled" "public-url" "use publicURLs" }}
{{- $settings := dict "listen" ":7700" "plain-http" "true" "state" "/var/lib/sublet" "log-format" "json" "drain-time" (printf "%ds" (int .Values.drainSeconds)) }}
{{- if .Values.metrics.enabled }}
  {{- $_ := set $settings "metrics-listen" ":7701" }}
{{- end }}
{{- with include "sublet.publicURLs" . }}
  {{- $_ := set $settings "public-url" . }}
{{- end }}
{{- if and .Values.ingress.enabled .Values.ingress.portDomain }}
  {{- $_ := set $settings "port-domain" (print .Values.ingress.scheme "://" .Values.ingress.portDomain) }}
  {{- $_ := set $refused "port-domain" "ingress.portDomain sets it" }}
{{- end }}
{{- range $flag, $value := .Values.settings }}
  {{- with get $refused $flag }}
    {{- fail (printf "settings.%s is not allowed: %s" $flag .) }}
  {{- end }}
  {{- $_ := set $settings $flag $value }}
{{- end }}
{{- range $flag, $value := $settings }}
- name: SUBLET_{{ upper $flag | replace "-" "_" }}
  value: {{ include "sublet.text" $value | quote }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}
