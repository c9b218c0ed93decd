# From the top of the repository:
#   docker build --platform linux/amd64 -f deploy/Dockerfile -t corpusmill .
#   docker build --platform linux/amd64 -f deploy/Dockerfile -t corpusmill-flex --target flex .
# The first is for workers and the command, the second a Flex Template's launcher.
# The platform matters on Apple silicon: tfx-bsl has no wheel for Linux on arm64.

# Python's minor version must be that of whoever submits the job.
ARG PYTHON=3.11
ARG BEAM=2.78.0

FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS installed
COPY pyproject.toml setup.py README.md /src/
COPY corpusmill /src/corpusmill
COPY pipelines /src/pipelines
COPY schemas /src/schemas
COPY transforms /src/transforms
ARG BEAM
RUN pip install --no-cache-dir "/src[all]" "apache-beam==${BEAM}" && rm -rf /src
# Beam would make a virtual environment for each worker.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1

FROM gcr.io/dataflow-templates-base/python3-template-launcher-base:latest AS launcher

FROM installed AS flex
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/
COPY deploy/dataflow/launch.py /template/launch.py
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/launch.py
ENTRYPOINT ["/opt/google/dataflow/python_template_launcher"]

# The default. It keeps Beam's entry point, which the runners call.
FROM installed AS worker
