# From the root of the repository:
#
#   docker build -f deploy/Dockerfile -t snug:0.1.0 .
#
# That image has all three programs and `vpa`, and the chart names the one to run. Upstream's
# manifests pass only `args`, and an image has only one ENTRYPOINT, so for those build three images:
# --target recommender, --target updater and --target admission-controller.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
COPY . /src
RUN python -m venv /opt/snug
RUN /opt/snug/bin/pip install --no-cache-dir --no-compile -c /src/constraints.txt /src
RUN /opt/snug/bin/pip uninstall --yes pip setuptools
# By hash, since Buildah's COPY rounds file times, which would make half of pip's .pyc files stale.
RUN python -m compileall -q --invalidation-mode checked-hash /opt/snug

FROM ${BASE} AS programs
# The base has no .pyc files and a pod cannot write any, so every start would compile its imports.
RUN python -m compileall -q -x '/(test|tests|site-packages)/' /usr/local/lib
COPY --from=build /opt/snug /opt/snug
RUN ln -s /opt/snug/bin/vpa-recommender /recommender \
    && ln -s /opt/snug/bin/vpa-updater /updater \
    && ln -s /opt/snug/bin/vpa-admission-controller /admission-controller
ENV PATH=/opt/snug/bin:$PATH OPENBLAS_NUM_THREADS=1
USER 65534:65534

FROM programs AS recommender
ENTRYPOINT ["/recommender"]

FROM programs AS updater
ENTRYPOINT ["/updater"]

FROM programs AS admission-controller
ENTRYPOINT ["/admission-controller"]

# No ENTRYPOINT: under upstream's manifests it would quietly run one program three times.
FROM programs
CMD ["/recommender", "--help"]
