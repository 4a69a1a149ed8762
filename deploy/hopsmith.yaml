# The settings of compose.yaml's `cli` service.
lake:
  url: s3://hopsmith/lake
  endpoint: http://minio:9000
