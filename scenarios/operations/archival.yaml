name: archival
about: >-
  A relay moves finished rows to an archive in batches, which empties the jobs table. Killed in the middle of a
  batch, it loses no record if the batch is one transaction, and the whole batch if the delete commits first.
claims: [archival]
queue: {name: postgres, archive_batch: 5}
jobs: 20
cases:
  no-archive:
    expect: {live_tuples.jobs: ">= 20"}
  archived:
    queue: {archive: atomic}
    faults:
      - &start {id: finished, do: start, target: relay, at: after-ack, job: 20}
      - {do: mark, target: relay, when: finished.fired, wire: {match: "step:take_finished", side: reply, reply: empty}}
    remedies: no-archive
    expect: {live_tuples.jobs: 0, live_tuples.archive: ">= 20"}
  killed-delete-first:
    queue: {archive: delete-first}
    faults:
      - *start
      - &kill {id: crash, do: kill, target: relay, at: mid-archive, job: 8}
    expect: {lost: 1..5}
  killed-atomic:
    queue: {archive: atomic}
    faults:
      - *start
      - *kill
      # The trial lasts until that batch has been moved after all.
      - {id: again, do: mark, target: relay, when: crash.fired, at: mid-archive, job: 8}
      - {do: mark, target: relay, when: again.fired, wire: {match: COMMIT, side: reply}}
    remedies: killed-delete-first
    expect: {once: 20}
