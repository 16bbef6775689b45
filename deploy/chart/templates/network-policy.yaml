# Whoever reaches a Dask scheduler or worker can run code with the store's credentials.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ quote .Release.Name }}
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: {{ quote .Release.Name }}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: {{ quote .Release.Name }}}
    - from:
        - podSelector:
            matchLabels: {kscm-client: {{ quote .Release.Name }}}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote .Values.operatorNamespace }}}
      ports:
        - {protocol: TCP, port: 8786}
        - {protocol: TCP, port: 8787}
