# Every API replica reports the whole deployment, so the rules about what is observed take the max.
groups:
  - name: phaseline-observed
    rules:
      - alert: PipelineNotLive
        expr: max by (engine, group, pipeline) (phaseline_pipeline_live and phaseline_pipeline_stale == 0) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.engine }}/{{ $labels.group }}/{{ $labels.pipeline }} is not live"
      - alert: PipelineNotReady
        expr: max by (engine, group, pipeline) (phaseline_pipeline_ready and phaseline_pipeline_stale == 0) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.engine }}/{{ $labels.group }}/{{ $labels.pipeline }} is not ready"
      # The two above are silent about a stale verdict. This or PhaselineBehind speaks instead.
      - alert: EngineUnobserved
        expr: min by (engine) (phaseline_pipeline_stale unless on (job, instance) phaseline_stale == 1) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nothing reports on {{ $labels.engine }}, so its verdicts are the last known"
      - alert: FindingsStand
        expr: max by (rule) (phaseline_findings) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rule }}: {{ $value }} found. Run phaseline status"

  - name: phaseline-itself
    rules:
      - alert: PhaselineDown
        expr: absent(phaseline_stale)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Phaseline API is being scraped, so no other alert of its can fire
      - alert: PhaselineBehind
        expr: phaseline_stale == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gives stale answers. Check the workers and Kafka"
      - alert: PhaselineHistoryDown
        expr: phaseline_history_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gets no answer from ClickHouse"
      - alert: PhaselineDeadLetters
        expr: max by (topic) (phaseline_dead_letters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topic }}: {{ $value }} not folded. Run phaseline dead-letters list"
