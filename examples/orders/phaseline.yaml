# Orders, from a CSV event log. orders.csv is simulated.
lifecycles:
  - name: order
    names: [order_id]
    fields: [warehouse]
    read: {time: Timestamp, type: Activity}
    states:
      placed:    {next: [paid, cancelled], stuck: 3h}
      paid:      {next: [packed, cancelled], stuck: 2d}
      packed:    {next: [shipped], stuck: 1d}
      shipped:   {next: [delivered], stuck: 7d}
      delivered: {end: true, tone: good, next: [returned]}
      returned:  {end: true, tone: warning}
      cancelled: {end: true}
