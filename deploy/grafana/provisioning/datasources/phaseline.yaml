apiVersion: 1
datasources:
  - name: Phaseline
    uid: phaseline
    type: grafana-clickhouse-datasource
    jsonData:
      host: clickhouse
      port: 8123
      protocol: http
      username: analyst
      defaultDatabase: phaseline_public
    secureJsonData:
      password: $ANALYST_PASSWORD
