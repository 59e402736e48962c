# The whole harness in one container. docs/docker.md describes the arguments.
ARG BASE=python:3.15-slim
FROM ${BASE}

ARG PACKAGES=pgbouncer
RUN if [ -n "$PACKAGES" ]; then \
        apt-get update && apt-get install --yes --no-install-recommends $PACKAGES && rm -r /var/lib/apt/lists; \
    fi

ARG WHEELS=
COPY . /source
# Git on Windows checks the link to the catalog out as a text file.
RUN ln -sfn ../../scenarios /source/harness/queuequake/catalog \
    && python -m pip install --no-cache-dir ${WHEELS:+--no-index --find-links /source/$WHEELS} /source

ENV QUEUEQUAKE_CACHE=/var/cache/queuequake
WORKDIR /work
ENTRYPOINT ["python", "-I", "-m", "queuequake.platform.runtimes.entrypoint"]
CMD ["--help"]
