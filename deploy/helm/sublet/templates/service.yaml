apiVersion: v1
kind: Service
metadata:
  name: {{ include "sublet.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sublet.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "sublet.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
---
# It names each pod, ready or not, for operators and for Prometheus. The nodes find each other without it.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "sublet.name" . }}-nodes
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sublet.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "sublet.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 7700, targetPort: http}
    {{- if .Values.metrics.enabled }}
    - {name: metrics, port: 7701, targetPort: metrics}
    {{- end }}
