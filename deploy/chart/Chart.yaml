apiVersion: v2
name: kscm
description: kscm on the Dask operator, as a one-off job or a standing cluster
version: 0.1.0
