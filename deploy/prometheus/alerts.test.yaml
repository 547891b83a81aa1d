# promtool test rules alerts.test.yaml. Samples are a minute apart.
rule_files: [alerts.yaml]
tests:
  - name: a failing pipeline alerts once for two replicas, after a brief dip did not, and then resolves
    interval: 1m
    input_series:
      - {series: 'phaseline_pipeline_ready{instance="a",engine="e",group="g",pipeline="p"}', values: 0 0 1 0 0 0 1}
      - {series: 'phaseline_pipeline_ready{instance="b",engine="e",group="g",pipeline="p"}', values: 0 0 1 0 0 0 1}
      - {series: 'phaseline_pipeline_live{instance="a",engine="e",group="g",pipeline="p"}', values: 1 1 1 1 0 0 0}
      - {series: 'phaseline_pipeline_stale{instance="a",engine="e",group="g",pipeline="p"}', values: 0x6}
      - {series: 'phaseline_pipeline_stale{instance="b",engine="e",group="g",pipeline="p"}', values: 0x6}
    alert_rule_test:
      - {eval_time: 1m, alertname: PipelineNotReady}
      - eval_time: 5m
        alertname: PipelineNotReady
        exp_alerts:
          - exp_labels: {severity: warning, engine: e, group: g, pipeline: p}
            exp_annotations: {summary: e/g/p is not ready, link: "http://127.0.0.1:8700/#/entity?id=pipeline.e.g.p"}
      - {eval_time: 6m, alertname: PipelineNotReady}
      - {eval_time: 5m, alertname: PipelineNotLive}
      - eval_time: 6m
        alertname: PipelineNotLive
        exp_alerts:
          - exp_labels: {severity: critical, engine: e, group: g, pipeline: p}
            exp_annotations: {summary: e/g/p is not live, link: "http://127.0.0.1:8700/#/entity?id=pipeline.e.g.p"}
      - {eval_time: 6m, alertname: EngineUnobserved}

  - name: a silence stops the alerts of one pipeline, and the link of another has its id
    interval: 1m
    external_labels: {phaseline_url: "https://phaseline.example"}
    input_series:
      - {series: 'phaseline_pipeline_ready{instance="a",engine="e",group="g",pipeline="p"}', values: 0x6}
      - {series: 'phaseline_pipeline_live{instance="a",engine="e",group="g",pipeline="p"}', values: 0x6}
      - {series: 'phaseline_pipeline_stale{instance="a",engine="e",group="g",pipeline="p"}', values: 0x6}
      - {series: 'phaseline_pipeline_silenced{instance="a",engine="e",group="g",pipeline="p"}', values: 1x6}
      - {series: 'phaseline_pipeline_stale{instance="a",engine="off",group="g",pipeline="p"}', values: 1x6}
      - {series: 'phaseline_pipeline_silenced{instance="a",engine="off",group="g",pipeline="p"}', values: 1x6}
      - {series: 'phaseline_pipeline_ready{instance="a",engine="e.1",group="a b+~",pipeline="é&%"}', values: 0x6}
      - {series: 'phaseline_pipeline_stale{instance="a",engine="e.1",group="a b+~",pipeline="é&%"}', values: 0x6}
    alert_rule_test:
      - {eval_time: 6m, alertname: PipelineNotLive}
      - {eval_time: 6m, alertname: EngineUnobserved}
      - eval_time: 6m
        alertname: PipelineNotReady
        exp_alerts:
          - exp_labels: {severity: warning, engine: e.1, group: a b+~, pipeline: "é&%"}
            exp_annotations:
              summary: e.1/a b+~/é&% is not ready
              link: https://phaseline.example/#/entity?id=pipeline.e~2E1.a~20b~2B~7E.~C3~A9~26~25

  - name: a silent collector is blamed, and not its pipeline
    interval: 1m
    input_series:
      - {series: 'phaseline_pipeline_ready{instance="a",engine="e",group="g",pipeline="p"}', values: 0x6}
      - {series: 'phaseline_pipeline_live{instance="a",engine="e",group="g",pipeline="p"}', values: 0x6}
      - {series: 'phaseline_pipeline_stale{instance="a",engine="e",group="g",pipeline="p"}', values: 1x6}
      - {series: 'phaseline_stale{instance="a"}', values: 0x6}
    alert_rule_test:
      - {eval_time: 6m, alertname: PipelineNotReady}
      - {eval_time: 6m, alertname: PipelineNotLive}
      - {eval_time: 6m, alertname: PhaselineBehind}
      - eval_time: 6m
        alertname: EngineUnobserved
        exp_alerts:
          - exp_labels: {severity: warning, engine: e}
            exp_annotations:
              summary: Nothing reports on e, so its verdicts are the last known
              link: http://127.0.0.1:8700/#/list?kind=pipeline&engine=e

  - name: an outage of ClickHouse is blamed, and not the engines
    interval: 1m
    input_series:
      - {series: 'phaseline_pipeline_stale{instance="a",engine="e",group="g",pipeline="p"}', values: 1x6}
      - {series: 'phaseline_stale{instance="a"}', values: 1x6}
      - {series: 'phaseline_history_up{instance="a"}', values: 0x6}
      - {series: 'phaseline_history_up{instance="b"}', values: 1x6}
    alert_rule_test:
      - {eval_time: 6m, alertname: EngineUnobserved}
      - {eval_time: 6m, alertname: PhaselineDown}
      - eval_time: 2m
        alertname: PhaselineBehind
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a gives stale answers. Check the workers and Kafka}
      - eval_time: 2m
        alertname: PhaselineHistoryDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a gets no answer from ClickHouse}

  - name: the last replica goes away
    interval: 1m
    input_series:
      - {series: 'phaseline_stale{instance="a"}', values: 0 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: PhaselineDown}
      - eval_time: 6m
        alertname: PhaselineDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No Phaseline API is being scraped, so no other alert of its can fire"}

  - name: a rollout that crashes and then stalls is one alert throughout
    interval: 1m
    input_series:
      - series: 'phaseline_finding_groups{rule="crash_loop",cluster="c",namespace="ns",workload="Deployment/web",node="n1"}'
        values: 1x9 stale
      - series: 'phaseline_finding_groups{rule="rollout_stalled",cluster="c",namespace="ns",workload="Deployment/web"}'
        values: _x10 1x10
    alert_rule_test:
      - eval_time: 9m
        alertname: WorkloadInTrouble
        exp_alerts: &web
          - exp_labels: {severity: warning, cluster: c, namespace: ns, workload: Deployment/web}
            exp_annotations:
              summary: c/ns/Deployment/web has stalled, or has pods that fail
              link: http://127.0.0.1:8700/#/findings?cluster=c&namespace=ns&workload=Deployment%2Fweb
      - {eval_time: 11m, alertname: WorkloadInTrouble, exp_alerts: *web}
      - {eval_time: 9m, alertname: FindingsStand}
      - {eval_time: 19m, alertname: FindingsStand}

  - name: findings and dead letters are not added up over replicas
    interval: 1m
    input_series:
      - {series: 'phaseline_finding_groups{instance="a",rule="crash_loop",node="W1",plugin="a&b"}', values: 2x5}
      - {series: 'phaseline_finding_groups{instance="b",rule="crash_loop",node="W1",plugin="a&b"}', values: 2x5}
      - {series: 'phaseline_dead_letters{instance="a",topic="plugin"}', values: 3x5}
      - {series: 'phaseline_dead_letters{instance="b",topic="plugin"}', values: 3x5}
      - {series: 'phaseline_dead_letters{instance="a",topic="pipeline"}', values: 0x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: FindingsStand
        exp_alerts:
          - exp_labels: {severity: warning, rule: crash_loop, node: W1, plugin: a&b}
            exp_annotations:
              summary: "crash_loop: 2 found, node W1, plugin a&b"
              link: http://127.0.0.1:8700/#/findings?rule=crash_loop&node=W1&plugin=a%26b
      - eval_time: 5m
        alertname: PhaselineDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, topic: plugin}
            exp_annotations:
              summary: "plugin: 3 not folded. Run phaseline dead-letters list"
              link: http://127.0.0.1:8700/#/dead-letters

  - name: each declared kind alerts under its own names, unless its verdict is stale or silenced
    interval: 1m
    input_series:
      - {series: 'phaseline_ci_job_ready{instance="a",site="x"}', values: 0x3}
      - {series: 'phaseline_ci_job_live{instance="a",site="x"}', values: 1x3}
      - {series: 'phaseline_ci_job_stale{instance="a",site="x"}', values: 0x3}
      - {series: 'phaseline_ci_job_ready{instance="b",site="x"}', values: 0x3}
      - {series: 'phaseline_ci_job_live{instance="b",site="x"}', values: 1x3}
      - {series: 'phaseline_ci_job_stale{instance="b",site="x"}', values: 0x3}
      - {series: 'phaseline_gate_ready{instance="a",site="x"}', values: 0x3}
      - {series: 'phaseline_gate_live{instance="a",site="x"}', values: 0x3}
      - {series: 'phaseline_gate_stale{instance="a",site="x"}', values: 0x3}
      - {series: 'phaseline_gate_ready{instance="a",site="fine"}', values: 1x3}
      - {series: 'phaseline_gate_live{instance="a",site="fine"}', values: 1x3}
      - {series: 'phaseline_gate_stale{instance="a",site="fine"}', values: 0x3}
      - {series: 'phaseline_gate_ready{instance="a",site="unseen"}', values: 0x3}
      - {series: 'phaseline_gate_live{instance="a",site="unseen"}', values: 0x3}
      - {series: 'phaseline_gate_stale{instance="a",site="unseen"}', values: 1x3}
      - {series: 'phaseline_gate_ready{instance="a",site="muted"}', values: 0x3}
      - {series: 'phaseline_gate_live{instance="a",site="muted"}', values: 0x3}
      - {series: 'phaseline_gate_stale{instance="a",site="muted"}', values: 0x3}
      - {series: 'phaseline_gate_silenced{instance="a",site="muted"}', values: 1x3}
      - {series: 'phaseline_pipeline_ready{instance="a",engine="e"}', values: 0x3}
      - {series: 'phaseline_pipeline_live{instance="a",engine="e"}', values: 0x3}
      - {series: 'phaseline_pipeline_stale{instance="a",engine="e"}', values: 0x3}
      - {series: 'phaseline_workload_ready{instance="a",name="w"}', values: 0x3}
      - {series: 'phaseline_workload_live{instance="a",name="w"}', values: 0x3}
      - {series: 'phaseline_workload_stale{instance="a",name="w"}', values: 0x3}
    alert_rule_test:
      - {eval_time: 1m, alertname: DeclaredNotReady}
      - eval_time: 3m
        alertname: DeclaredNotReady
        exp_alerts:
          - exp_labels: {severity: warning, kind: ci_job, site: x}
            exp_annotations:
              summary: ci_job is not ready, site x
              link: http://127.0.0.1:8700/#/list?kind=ci_job&ready=false&closed=false
          - exp_labels: {severity: warning, kind: gate, site: x}
            exp_annotations:
              summary: gate is not ready, site x
              link: http://127.0.0.1:8700/#/list?kind=gate&ready=false&closed=false
      - eval_time: 3m
        alertname: DeclaredNotLive
        exp_alerts:
          - exp_labels: {severity: critical, kind: gate, site: x}
            exp_annotations:
              summary: gate is not live, site x
              link: http://127.0.0.1:8700/#/list?kind=gate&live=false&closed=false
