name: claim-held-open
about: >-
  A claim whose transaction lasts through the job needs no lease: a killed worker's job comes back with no sweep.
  The price is that one hung job stays locked, and keeps VACUUM from cleaning up after all the others.
claims: [claim-held-open]
queue: {name: postgres, wake: poll}
workers: 2
cases:
  killed-short-claim:
    queue: {reaper: off}
    jobs: 3
    faults: &kill
      - {do: kill, target: worker, at: before-effect, job: 2}
    expect: {stranded: 1}
  killed-held-open:
    queue: {reaper: off, claim: held-open}
    jobs: 3
    faults: *kill
    remedies: killed-short-claim
    expect: {absorbed: 1, once: 2}
  hung-held-open:
    queue: {claim: held-open}
    jobs: &behind-it [{count: 1}, {count: 50, when: hang.fired}]
    faults: &hang
      - {id: hang, do: freeze, target: worker, at: before-effect, job: 1, for: forever}
      - {do: exec, target: postgres, at: after-ack, job: 51, sql: VACUUM jobs}
    # Each job leaves two: its claim replaces one row version, and its ack another.
    expect: {stranded: 1, dead_tuples: ">= 90"}
  hung-short-claim:
    jobs: *behind-it
    faults: *hang
    remedies: hung-held-open
    expect: {dead_tuples: "< 20"}
