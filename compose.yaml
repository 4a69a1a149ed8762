# A cluster on one machine, whose workers share nothing but Temporal and S3. See docs/reference/operations.md.
x-hopsmith: &hopsmith
  build: .
  init: true
  depends_on:
    temporal: { condition: service_healthy }
    minio: { condition: service_started }
  environment:
    TEMPORAL_ADDRESS: temporal:7233
    AWS_ACCESS_KEY_ID: hopsmith
    AWS_SECRET_ACCESS_KEY: &secret ${MINIO_PASSWORD:?set MINIO_PASSWORD to at least 8 characters}
    AWS_EC2_METADATA_DISABLED: "true"
    # Docker may give containers a proxy, which cannot reach the other services.
    no_proxy: minio,temporal,${NO_PROXY:-}
    HOPSMITH_WEBHOOK_URL: ${HOPSMITH_WEBHOOK_URL:-}

x-worker: &worker
  <<: *hopsmith
  restart: unless-stopped
  # Longer than worker.graceSeconds.
  stop_grace_period: 30s

services:
  temporal:
    build: { context: ., target: services }
    # The web UI is off, since it answers any web page that rebinds its name to this machine.
    command: temporal server start-dev --headless --ip 0.0.0.0 --db-filename /data/temporal.db
    environment: { TEMPORAL_VERSION_CHECK_DISABLED: "1" }
    healthcheck:
      test: /opt/conda/bin/temporal operator cluster health
      interval: 3s
      retries: 20
    volumes: ["temporal:/data"]
    restart: unless-stopped
  minio:
    build: { context: ., target: services }
    # A folder at the top of its drive is a bucket.
    command: sh -c "mkdir -p /data/hopsmith && exec minio server /data --quiet"
    environment:
      MINIO_ROOT_USER: hopsmith
      MINIO_ROOT_PASSWORD: *secret
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
      MINIO_CALLHOME_ENABLE: "off"
    volumes: ["minio:/data"]
    restart: unless-stopped
  data:
    <<: *worker
    command: worker --queue data --log-format json --metrics 0.0.0.0:9464
  sampling:
    <<: *worker
    command: worker --queue sampling --log-format json --metrics 0.0.0.0:9464
  training:
    <<: *worker
    command: worker --queue training --log-format json --metrics 0.0.0.0:9464
  cli:
    <<: *hopsmith
    profiles: [cli]
    volumes: ["./deploy/hopsmith.yaml:/project/hopsmith.yaml:ro"]

volumes:
  temporal:
  minio:
