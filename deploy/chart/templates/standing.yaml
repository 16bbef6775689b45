{{- if not .Values.args }}
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: {{ quote .Release.Name }}
spec:
  {{- include "kscm.cluster" . | nindent 2 }}
---
apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: {{ quote .Release.Name }}
spec:
  cluster: {{ quote .Release.Name }}
  minimum: {{ .Values.workers.minimum }}
  maximum: {{ .Values.workers.maximum }}
{{- end }}
