{{- if .Values.args }}
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: {{ quote .Release.Name }}
spec:
  job:
    spec:
      restartPolicy: Never
      {{- dict "root" . "name" "driver" "size" .Values.driver "command" (prepend .Values.args "kscm") | include "kscm.pod" | nindent 6 }}
  cluster:
    spec:
      {{- include "kscm.cluster" . | nindent 6 }}
{{- end }}
