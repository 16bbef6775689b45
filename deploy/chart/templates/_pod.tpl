{{/* What all Pods share. Takes root, name, size, command, and optionally env and container. */}}
{{- define "kscm.pod" -}}
{{- $values := .root.Values -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
{{- with $values.pod }}
{{ toYaml . }}
{{- end }}
volumes:
  - {name: tmp, emptyDir: {}}
  {{- with $values.tls }}
  - {name: tls, secret: {secretName: {{ quote . }}}}
  {{- end }}
containers:
  - name: {{ .name }}
    image: {{ required "set image to the one that you built from deploy/Dockerfile" $values.image | quote }}
    command: {{ toStrings .command | toJson }}
    securityContext:
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
    resources:
      requests: {cpu: {{ quote .size.cpu }}, memory: {{ quote .size.memory }}}
      limits: {cpu: {{ quote .size.cpu }}, memory: {{ quote .size.memory }}}
    volumeMounts:
      - {name: tmp, mountPath: /tmp}
      {{- if $values.tls }}
      - {name: tls, mountPath: /etc/dask-tls, readOnly: true}
      {{- end }}
    {{- /* The scheduler never opens a store. */}}
    {{- if and $values.credentials (ne .name "scheduler") }}
    envFrom:
      - secretRef: {name: {{ quote $values.credentials }}}
    {{- end }}
    env:
      # The scheduler's machine may still be starting.
      - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: {{ ternary "600s" "30s" (eq .name "driver") }}}
      {{- range $name, $value := .env }}
      - {name: {{ $name }}, value: {{ quote $value }}}
      {{- end }}
      {{- if $values.tls }}
      - name: DASK_SCHEDULER_ADDRESS
        value: tls://{{ .root.Release.Name }}-scheduler.{{ .root.Release.Namespace }}.svc.cluster.local:8786
      - {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
      - {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /etc/dask-tls/ca.crt}
      {{- range list "CLIENT" "SCHEDULER" "WORKER" }}
      - {name: DASK_DISTRIBUTED__COMM__TLS__{{ . }}__CERT, value: /etc/dask-tls/tls.crt}
      - {name: DASK_DISTRIBUTED__COMM__TLS__{{ . }}__KEY, value: /etc/dask-tls/tls.key}
      {{- end }}
      {{- end }}
    {{- with .container }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
