# From the checkout's root:  docker build -f deploy/containers/Dockerfile -t stallscope .
FROM debian:12-slim AS build

RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates gcc python3-dev python3-venv

# src/ holds only links to the folders of code, so they must all be copied.
COPY pyproject.toml setup.py README.md /source/
COPY src /source/src
COPY common /source/common
COPY schemas /source/schemas
COPY transport /source/transport
COPY store /source/store
COPY collector /source/collector
COPY aggregator /source/aggregator
COPY analysis /source/analysis
COPY render /source/render
COPY web /source/web
COPY workflows /source/workflows
COPY cli /source/cli

# --build-arg EXTRAS='[embedded]' adds the store in a directory, and 540 MB. '[web]' adds `serve`.
ARG EXTRAS=""
RUN python3 -m venv /opt/stallscope && /opt/stallscope/bin/pip install --no-cache-dir "/source${EXTRAS}"

FROM debian:12-slim

RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libdw1 python3-bpfcc \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --user-group stallscope
COPY --from=build /opt/stallscope /opt/stallscope

ENV PATH=/opt/stallscope/bin:$PATH
ENTRYPOINT ["stallscope"]
