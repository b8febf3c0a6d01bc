# From the repository's root: docker build --file configs/Dockerfile --tag REGISTRY/pawl:0.1.0 .
FROM python:3.12-slim-bookworm
RUN apt-get update && apt-get install --yes --no-install-recommends git && rm -rf /var/lib/apt/lists/*
COPY . /usr/src/pawl
RUN pip install --no-cache-dir --constraint /usr/src/pawl/requirements.txt /usr/src/pawl
# Helm and Kustomize come from conda-forge, in the versions that Pawl would otherwise fetch during a repair.
RUN XDG_CACHE_HOME=/tmp/cache python -c "import shutil; from pawl.gitops.repository import program_named; [shutil.copy(program_named(name), '/usr/local/bin') for name in ('helm', 'kustomize')]" && rm -rf /tmp/cache && helm version && kustomize version
ENV HOME=/tmp
# A number, so that Kubernetes can see that it is not root.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["pawl"]
CMD ["serve", "--host", "0.0.0.0"]
