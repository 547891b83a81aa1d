# Every API replica reports the whole deployment, so the rules about what is observed take the max.
# Links begin with Prometheus's external label `phaseline_url`, which is where people open Phaseline's page.
groups:
  - name: phaseline-observed
    rules:
      - alert: PipelineNotLive
        expr: >-
          max by (engine, group, pipeline) (phaseline_pipeline_live and phaseline_pipeline_stale == 0) == 0
          unless on (engine, group, pipeline) phaseline_pipeline_silenced
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.engine }}/{{ $labels.group }}/{{ $labels.pipeline }} is not live"
          # A pipeline's id is its names, joined by dots, with each unusual byte written as ~XX.
          link: &pipeline >-
            {{ or $externalLabels.phaseline_url "http://127.0.0.1:8700" }}/#/entity?id=pipeline
            {{- range args $labels.engine $labels.group $labels.pipeline -}}
            .{{ urlquery . | reReplaceAll "~" "%7E" | reReplaceAll "[.]" "%2E" | reReplaceAll "[+]" "%20" | reReplaceAll "%" "~" }}
            {{- end }}
      - alert: PipelineNotReady
        expr: >-
          max by (engine, group, pipeline) (phaseline_pipeline_ready and phaseline_pipeline_stale == 0) == 0
          unless on (engine, group, pipeline) phaseline_pipeline_silenced
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.engine }}/{{ $labels.group }}/{{ $labels.pipeline }} is not ready"
          link: *pipeline
      # The two above are silent about a stale verdict. This or PhaselineBehind speaks instead.
      - alert: EngineUnobserved
        expr: >-
          min by (engine) (
            phaseline_pipeline_stale unless on (job, instance) phaseline_stale == 1
            unless on (engine, group, pipeline) phaseline_pipeline_silenced
          ) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nothing reports on {{ $labels.engine }}, so its verdicts are the last known"
          link: >-
            {{ or $externalLabels.phaseline_url "http://127.0.0.1:8700" }}/#/list?kind=pipeline&engine=
            {{- urlquery $labels.engine }}
      # The metrics of a declared lifecycle have its name in theirs, from which these two make the label `kind`.
      - alert: DeclaredNotLive
        expr: >-
          max without (instance, job) (
            label_replace({__name__=~"phaseline_.+_live", __name__!~"phaseline_(pipeline|workload)_live"},
              "kind", "$1", "__name__", "phaseline_(.+)_live")
            and label_replace({__name__=~"phaseline_.+_stale"}, "kind", "$1", "__name__", "phaseline_(.+)_stale") == 0
            unless label_replace({__name__=~"phaseline_.+_silenced"}, "kind", "$1", "__name__", "phaseline_(.+)_silenced")
          ) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.kind }} is not live
            {{- range $name, $is := $labels }}{{ if ne $name "kind" }}, {{ $name }} {{ $is }}{{ end }}{{ end }}
          link: >-
            {{ or $externalLabels.phaseline_url "http://127.0.0.1:8700" }}/#/list?kind={{ $labels.kind }}&live=false&closed=false
      - alert: DeclaredNotReady
        expr: >-
          max without (instance, job) (
            label_replace({__name__=~"phaseline_.+_ready", __name__!~"phaseline_(pipeline|workload)_ready"},
              "kind", "$1", "__name__", "phaseline_(.+)_ready")
            and label_replace({__name__=~"phaseline_.+_stale"}, "kind", "$1", "__name__", "phaseline_(.+)_stale") == 0
            unless label_replace({__name__=~"phaseline_.+_silenced"}, "kind", "$1", "__name__", "phaseline_(.+)_silenced")
          ) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.kind }} is not ready
            {{- range $name, $is := $labels }}{{ if ne $name "kind" }}, {{ $name }} {{ $is }}{{ end }}{{ end }}
          link: >-
            {{ or $externalLabels.phaseline_url "http://127.0.0.1:8700" }}/#/list?kind={{ $labels.kind }}&ready=false&closed=false
      - alert: FindingsStand
        expr: >-
          max by (rule, cluster, namespace, workload, engine, pipeline, node, plugin, pool, host)
          (phaseline_finding_groups unless phaseline_finding_groups{workload!="",
          rule=~"crash_loop|pod_not_ready|workload_degraded|rollout_stalled"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.rule }}: {{ $value }} found
            {{- range $name, $is := $labels }}{{ if ne $name "rule" }}, {{ $name }} {{ $is }}{{ end }}{{ end }}
          link: >-
            {{ or $externalLabels.phaseline_url "http://127.0.0.1:8700" }}/#/findings?rule={{ $labels.rule }}
            {{- range $name, $is := $labels }}{{ if ne $name "rule" }}&{{ $name }}={{ urlquery $is }}{{ end }}{{ end }}
      # As a workload's trouble goes on, its finding passes from pod to pod and then to the workload. It is one alert.
      - alert: WorkloadInTrouble
        expr: >-
          max by (cluster, namespace, workload) (phaseline_finding_groups{workload!="",
          rule=~"crash_loop|pod_not_ready|workload_degraded|rollout_stalled"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }}/{{ $labels.namespace }}/{{ $labels.workload }} has stalled, or has pods that fail"
          link: >-
            {{ or $externalLabels.phaseline_url "http://127.0.0.1:8700" }}/#/findings?cluster={{ urlquery $labels.cluster -}}
            &namespace={{ urlquery $labels.namespace }}&workload={{ urlquery $labels.workload }}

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
          link: '{{ or $externalLabels.phaseline_url "http://127.0.0.1:8700" }}/#/dead-letters'
