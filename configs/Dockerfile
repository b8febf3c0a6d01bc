# From the repository's root: docker build --file configs/Dockerfile --tag REGISTRY/pawl:0.1.0 .
# Another base needs Python 3.11 or later with pip, apt, and CA certificates.
ARG BASE=python:3.12-slim-bookworm

FROM $BASE AS build
# For private mirrors. Their addresses stay in this stage, and do not reach the image.
ARG PIP_INDEX_URL
ARG PAWL_CONDA_CHANNEL
COPY . /usr/src/pawl
RUN python -m venv --without-pip /opt/pawl
RUN pip --python /opt/pawl install --no-cache-dir --constraint /usr/src/pawl/requirements.txt /usr/src/pawl
# Helm and Kustomize come from conda-forge, in the versions that Pawl would otherwise fetch during a repair.
RUN /opt/pawl/bin/python -c "import shutil; from pawl.gitops.workspace import program_named; \
    [shutil.copy(program_named(name), '/opt/pawl/bin') for name in ('helm', 'kustomize')]"

FROM $BASE
RUN apt-get update && apt-get install --yes --no-install-recommends git && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/pawl /opt/pawl
ENV PATH=/opt/pawl/bin:$PATH
ENV HOME=/tmp
# A number, so that Kubernetes can see that it is not root.
USER 65532:65532
RUN pawl version && helm version && kustomize version
EXPOSE 8080
ENTRYPOINT ["pawl"]
CMD ["serve", "--host", "0.0.0.0"]
