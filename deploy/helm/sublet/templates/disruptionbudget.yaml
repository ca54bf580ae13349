{{- if .Values.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "sublet.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sublet.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  # Without the database no pod is ready, and each still has its sandboxes.
  unhealthyPodEvictionPolicy: IfHealthyBudget
  selector:
    matchLabels:
      {{- include "sublet.selector" . | nindent 6 }}
{{- end }}
