# Built from deploy/Dockerfile. The driver, the scheduler and the workers all run it.
image: ""

# The arguments of one kscm command. It gets a cluster of its own, which goes when the command ends.
# Without any, the release is a standing cluster that scales with its load.
args: []

# A Secret whose entries become environment variables, such as AWS_ACCESS_KEY_ID.
# Leave it empty where the Pods get their credentials from a service account.
credentials: kscm-store

# A Secret with ca.crt, tls.crt and tls.key. With one, Dask accepts only TLS connections.
tls: ""

driver:
  cpu: 2
  memory: 8Gi

scheduler:
  cpu: 1
  memory: 4Gi
  listen: 0.0.0.0

workers:
  cpu: 4 # a thread for each whole core; beyond 4, more workers do better than larger ones
  memory: 4Gi
  count: 4 # of a job
  minimum: 0 # of a standing cluster
  maximum: 16

# The operator asks the scheduler for its load, so the NetworkPolicy lets this namespace in.
operatorNamespace: dask-operator

# Added to every Pod's spec: serviceAccountName, imagePullSecrets, nodeSelector, tolerations.
pod: {}
