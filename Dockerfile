# `services` has Temporal's development server and MinIO, for compose.yaml. The last stage is hopsmith itself.
FROM mambaorg/micromamba:2 AS services
RUN micromamba install --yes --name base --override-channels --channel conda-forge temporalio-cli minio-server \
    && micromamba clean --all --yes
USER root
RUN install -d -o "$MAMBA_USER" /data
USER $MAMBA_USER

# Debian and not Alpine: Temporal's and onnxruntime's binaries need glibc.
FROM node:24-bookworm-slim AS build
WORKDIR /opt/hopsmith
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:24-bookworm-slim
# Temporal's core checks a server's certificate against the system's store.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/hopsmith/package.json /opt/hopsmith/hopsmith.schema.json /opt/hopsmith/
COPY --from=build /opt/hopsmith/node_modules /opt/hopsmith/node_modules
COPY --from=build /opt/hopsmith/recipes /opt/hopsmith/recipes
COPY --from=build /opt/hopsmith/dist /opt/hopsmith/dist
RUN ln -s /opt/hopsmith/dist/scripts/hopsmith.js /usr/local/bin/hopsmith && install -d -o node /project
USER node
WORKDIR /project
ENTRYPOINT ["hopsmith"]
CMD ["worker", "--queue", "data,sampling,training"]
