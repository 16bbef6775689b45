{{- define "kscm.scheduler-container" -}}
ports:
  - {name: tcp-comm, containerPort: 8786}
  - {name: http-dashboard, containerPort: 8787}
readinessProbe:
  httpGet: {port: http-dashboard, path: /health}
  periodSeconds: 5
  # A large graph keeps the scheduler busy for a while.
  timeoutSeconds: 30
{{- end }}

{{/* The whole cores in a Kubernetes quantity such as 4, 3.5, 3500m or 35e-1, and at least one. */}}
{{- define "kscm.threads" -}}
{{- $quantity := toString . | trim -}}
{{- $number := regexFind `^\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?` $quantity -}}
{{- $units := dict "" 1 "n" 1e-9 "u" 1e-6 "m" 1e-3 "k" 1e3 "Ki" 1024 -}}
{{- $suffix := trimPrefix $number $quantity -}}
{{- if not (and $number (hasKey $units $suffix)) -}}
{{- fail (printf "workers.cpu is %q; give a number of cores, such as 4, 3.5 or 3500m" $quantity) -}}
{{- end -}}
{{- mulf (float64 $number) (get $units $suffix) | floor | int | max 1 -}}
{{- end }}

{{/* The spec of a DaskCluster. */}}
{{- define "kscm.cluster" -}}
{{- $workers := .Values.workers -}}
{{- $listen := .Values.scheduler.listen -}}
{{- $scheduler := list "dask" "scheduler" "--host" $listen "--dashboard-address" (printf "%s:8787" $listen) -}}
{{- $scheduler = concat $scheduler (list "--protocol" (ternary "tcp" "tls" (empty .Values.tls))) -}}
{{- /* Dask's usual routes without its proxy, and with the API by which the operator scales. */ -}}
{{- $routes := list -}}
{{- range list "scheduler.api" "scheduler.prometheus" "scheduler.info" "scheduler.json" "health" "statics" -}}
{{- $routes = append $routes (print "distributed.http." .) -}}
{{- end -}}
{{- $env := dict "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES" (toJson $routes) -}}
{{- $container := include "kscm.scheduler-container" . | fromYaml -}}
{{- /* Kubernetes restarts a worker, and results live in the store, so pausing one could free no memory. */ -}}
{{- $worker := list "dask" "worker" "--name" "$(DASK_WORKER_NAME)" "--nthreads" (include "kscm.threads" $workers.cpu) -}}
{{- $worker = concat $worker (list "--no-nanny" "--memory-limit" 0 "--no-dashboard" "--dashboard-address" "127.0.0.1:0") -}}
scheduler:
  spec:
    {{- dict "root" . "name" "scheduler" "size" .Values.scheduler "command" $scheduler "env" $env "container" $container | include "kscm.pod" | nindent 4 }}
  service:
    type: ClusterIP
    selector:
      dask.org/cluster-name: {{ quote .Release.Name }}
      dask.org/component: scheduler
    ports:
      - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
      - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
worker:
  replicas: {{ ternary $workers.minimum $workers.count (empty .Values.args) }}
  spec:
    {{- dict "root" . "name" "worker" "size" $workers "command" $worker | include "kscm.pod" | nindent 4 }}
{{- end }}
