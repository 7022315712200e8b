# Over the console's metrics. The chart fills in the words in capitals.
groups:
  - name: tailrace-PIPELINE
    rules:
      - alert: TailraceStatusUnknown
        expr: absent(tailrace_status_known{pipeline="PIPELINE"}) or tailrace_status_known{pipeline="PIPELINE"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The console of PIPELINE is down or cannot read Redis, so no other alert can fire.
      - alert: TailraceStalled
        expr: tailrace_stalled{pipeline="PIPELINE"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stage }} {{ $labels.target }} of PIPELINE is down or stalled. For the cause, run in the console's pod: tailrace status /pipeline/pipeline.yaml"
      - alert: TailraceTableHeld
        expr: tailrace_tables{pipeline="PIPELINE", state="held"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} tables are held in {{ $labels.target }}. For the cause and the remedy, run in the console's pod: tailrace status /pipeline/pipeline.yaml"
      - alert: TailraceLagging
        expr: tailrace_lag_seconds{pipeline="PIPELINE"} > LAG_SECONDS unless tailrace_paused{pipeline="PIPELINE"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} is {{ $value | humanizeDuration }} behind."
      - alert: TailraceDeadLetters
        expr: tailrace_dead_letters{pipeline="PIPELINE"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} has refused {{ $value }} rows. Run in its writer's pod: tailrace dead-letters /pipeline/pipeline.yaml list --target {{ $labels.target }}"
      - alert: TailraceDrift
        expr: tailrace_drifted_tables{pipeline="PIPELINE"} > 0
        labels: {severity: warning}
        annotations:
          summary: "Something else writes to {{ $labels.target }}. To see the tables, run in the console's pod: tailrace status /pipeline/pipeline.yaml"
      - alert: TailraceTableDiffers
        expr: tailrace_tables{pipeline="PIPELINE", state="differs"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} tables differ in {{ $labels.target }}. For the cause and the remedy, run in the console's pod: tailrace status /pipeline/pipeline.yaml"
      - alert: TailraceRepaired
        expr: time() - tailrace_last_repair_timestamp_seconds{pipeline="PIPELINE"} < 3600
        labels: {severity: warning}
        annotations:
          summary: "The scrub repaired a table in {{ $labels.target }} within the last hour. Its log names the table."
      - alert: TailraceScrubStalled
        expr: tailrace_scrub_stalled{pipeline="PIPELINE"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The scrub of PIPELINE is down or has a fault. For the cause, run in the console's pod: tailrace status /pipeline/pipeline.yaml"
      - alert: TailraceScrubBehind
        expr: tailrace_scrub_overdue_tables{pipeline="PIPELINE"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tables have not been compared within scrub.every. For the cause, run in the console's pod: tailrace status /pipeline/pipeline.yaml"
      - alert: TailraceBinlogExpiring
        expr: tailrace_binlog_seconds_left{pipeline="PIPELINE"} < LEFT_SECONDS
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The binlog that capture has yet to read expires in {{ $value | humanizeDuration }}."
      - alert: TailraceWalRetained
        expr: >-
          tailrace_wal_retained_bytes{pipeline="PIPELINE"} > WAL_BYTES
          or tailrace_wal_retained_bytes{pipeline="PIPELINE"} > tailrace_wal_bytes_left{pipeline="PIPELINE"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The slot of PIPELINE keeps {{ $value | humanize }}B of WAL on the source's disk."
      - alert: TailraceTopicsExpiring
        expr: tailrace_topic_seconds_left{pipeline="PIPELINE"} < LEFT_SECONDS
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Changes that {{ $labels.target }} has yet to read expire in {{ $value | humanizeDuration }}."
      - alert: TailraceFileNotApplied
        expr: tailrace_file_differs{pipeline="PIPELINE"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The file of PIPELINE is not in effect. The apply job's log says why.
