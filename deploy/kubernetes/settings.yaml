# Edit the addresses, and create the Secret first: see docs/deployment.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: saltline
data:
  saltline.yaml: |
    kafka:
      brokers: [kafka:9092]
    clickhouse:
      dsn: clickhouse://saltline@clickhouse:9000
    gateway:
      listen: 0.0.0.0:8080
    mqtt:
      listen: 0.0.0.0:1883
      bridge:
        # If you add a broker, this makes the gateways share its messages.
        share: saltline-gateways
    ingest:
      listen: 0.0.0.0:8081
    console:
      listen: 0.0.0.0:8090
    log:
      format: json
