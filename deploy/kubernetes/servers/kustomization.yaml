apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [worker.yaml, api.yaml]
patches:
  - path: shared.yaml
    target: {kind: Deployment}
configMapGenerator:
  - name: phaseline
    literals:
      - PHASELINE_KAFKA=kafka:9092
      - PHASELINE_CLICKHOUSE=http://clickhouse:8123
      - PHASELINE_CLICKHOUSE_USERNAME=phaseline
      - PHASELINE_CLICKHOUSE_PASSWORD_FILE=/secrets/clickhouse-password
      - PHASELINE_READ_TOKEN_FILE=/secrets/read-token
      - PHASELINE_WRITE_TOKEN_FILE=/secrets/write-token
      - PHASELINE_SQL_TOKEN_FILE=/secrets/sql-token
      - PHASELINE_OPERATOR_TOKEN_FILE=/secrets/operator-token
      - PHASELINE_OPEN_ROUTES=probes,metrics
      - PHASELINE_LOG_FORMAT=json
