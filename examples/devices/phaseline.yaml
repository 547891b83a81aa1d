# Stores, each with several tills. tills.jsonl is simulated.
lifecycles:
  - name: store
    names: [store]
    member: till  # Their kind is store_till.
    states:
      online:  {tone: good}
      offline: {tone: bad, stuck: 5m}
      removed: {end: true}
    probes: {ready_if: [online], ready_quorum: Percent(50)}
