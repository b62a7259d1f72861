# The targets are the services of ../redpanda.yaml. Each name resolves to every replica.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: saltline-gateway
    dns_sd_configs: [{names: [gateway], type: A, port: 8080}]

  - job_name: saltline-ingest
    dns_sd_configs: [{names: [ingest], type: A, port: 8081}]

  - job_name: saltline-console
    # It asks Kafka and ClickHouse at each scrape, and may wait 20 s before it reports one as down.
    scrape_interval: 30s
    scrape_timeout: 25s
    dns_sd_configs: [{names: [console], type: A, port: 8090}]
