# Any Debian-like image with Python 3.11 or newer and its venv module will do.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
ARG EXTRAS=postgres,s3,otel
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip \
    python3 -m venv /opt/gmm \
    && /opt/gmm/bin/pip install --quiet --constraint requirements.lock ".[${EXTRAS}]"
# -I imports the installed package and not the sources here: Numba's cache goes by path.
RUN NUMBA_CACHE_DIR=/opt/gmm/kernels /opt/gmm/bin/python -I -m app.kernels \
    && chmod -R a+rX /opt/gmm/kernels \
    && install deploy/entrypoint.sh /opt/gmm/bin/entrypoint

FROM ${BASE}
RUN useradd --uid 10001 --no-create-home --home-dir /tmp gmm \
    && install -d -o gmm -g gmm /data
COPY --from=build /opt/gmm /opt/gmm
# The service sizes its own thread pool by the CPU quota, which OpenBLAS would ignore.
ENV PATH=/opt/gmm/bin:/usr/local/bin:/usr/bin:/bin \
    GMM_MODELS_DIR=/data \
    NUMBA_CACHE_DIR=/tmp/kernels \
    MPLCONFIGDIR=/tmp/matplotlib \
    OPENBLAS_NUM_THREADS=1
USER 10001:10001
# Nothing is written anywhere else, so the root file system can be read-only.
VOLUME ["/data", "/tmp"]
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["entrypoint"]
CMD ["serve"]
