apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "sublet.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sublet.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "sublet.name" . }}-nodes
  # In order, a pod on a dead machine would keep every later one from starting.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "sublet.selector" . | nindent 6 }}
  template:
    metadata:
      # Without the chart's version, whose change alone must not restart the pods.
      labels:
        {{- include "sublet.selector" . | fromYaml | mergeOverwrite (deepCopy .Values.podLabels) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      # A Service named sublet would add variables named SUBLET_*, which are settings.
      enableServiceLinks: false
      # The rest is for calls in flight, and the last records.
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 30 }}
      {{- range $key := list "runtimeClassName" "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "sublet.selector" . | nindent 20 }}
      {{- end }}
      containers:
        # No command: on cgroup v2, the server can limit sandboxes only if it is the container's one process.
        - name: sublet
          image: {{ include "sublet.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          securityContext:
            privileged: true
            runAsUser: 0
            runAsGroup: 0
          env:
            {{- include "sublet.env" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 7700}
            {{- if .Values.metrics.enabled }}
            - {name: metrics, containerPort: 7701}
            {{- end }}
          # A restart ends every sandbox. So only readiness asks /healthz, which fails in a drain and without the database.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            tcpSocket: {port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/sublet}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      {{- with .Values.extraVolumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.persistence.size }}
