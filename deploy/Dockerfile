# From the repository's root: docker build -f deploy/Dockerfile -t kscm .

# Any image with Python 3.14 and its venv module.
ARG BASE=python:3.14-slim
FROM ${BASE}

ARG EXTRAS=s3
COPY . /src
RUN python3 -m venv /opt/kscm \
    && /opt/kscm/bin/pip install --no-cache-dir "/src[${EXTRAS}]" \
    && rm -r /src

# Only /tmp is ever written to, so the root file system can be read-only.
ENV PATH=/opt/kscm/bin:/usr/local/bin:/usr/bin:/bin USER=kscm HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
WORKDIR /tmp
USER 10001:10001
ENTRYPOINT ["kscm"]
CMD ["--help"]
