{{- if .Values.ingress.enabled }}
{{- $ingress := .Values.ingress }}
{{- $sites := list (dict "host" (required "ingress.host is required with ingress.enabled" $ingress.host) "secret" $ingress.tlsSecret) }}
{{- with $ingress.portDomain }}
  {{- if hasSuffix (print "." .) (print "." $ingress.host) }}
    {{- fail "ingress.host lies within ingress.portDomain, where every name is a sandbox's; give the ports a domain of their own" }}
  {{- end }}
  {{- $sites = append $sites (dict "host" (print "*." .) "secret" $ingress.portTLSSecret) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "sublet.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sublet.labels" . | nindent 4 }}
  {{- with $ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if or $ingress.tlsSecret (and $ingress.portDomain $ingress.portTLSSecret) }}
  tls:
    {{- range $sites }}
    {{- if .secret }}
    - hosts: [{{ quote .host }}]
      secretName: {{ quote .secret }}
    {{- end }}
    {{- end }}
  {{- end }}
  rules:
    {{- range $sites }}
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "sublet.name" $ }}
                port: {name: http}
    {{- end }}
{{- end }}
