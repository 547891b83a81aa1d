# GitHub Actions jobs, from the webhook `workflow_job`. deliveries.jsonl is simulated.
lifecycles:
  - name: ci_job
    names: [repo, job_id]
    fields: [workflow, job, branch, runner]
    states:
      # GitHub gives `waiting` (for an approval) and `queued` the same time, so the two are one state.
      queued:      {on: [waiting], next: [in_progress], stuck: 30m}
      in_progress: {stuck: 2h, tone: busy, next: [success, failure, timed_out, cancelled, skipped, neutral, action_required]}
      success:     {end: true, tone: good}
      failure:     {end: true, tone: bad}
      timed_out:   {end: true, tone: bad}
      cancelled:   {end: true}
      skipped:     {end: true}
      neutral:     {end: true}
      action_required: {end: true, tone: warning}
    read:
      # The latest of the three, since a job that never ran may have `completed_at` before the others.
      time: workflow_job.[created_at, started_at, completed_at] | max([?@])
      type: (action == 'completed' && workflow_job.conclusion) || action
      repo: repository.full_name
      job_id: workflow_job.id
      workflow: workflow_job.workflow_name
      job: workflow_job.name
      branch: workflow_job.head_branch
      runner: workflow_job.runner_name
