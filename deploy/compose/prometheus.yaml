global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: kafka
    static_configs:
      - targets: ["kafka:9404"]
  - job_name: quota-advisor
    static_configs:
      - targets: ["advisor:9850"]
