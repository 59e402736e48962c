name: dramatiq
about: >-
  Dramatiq against six faults, on its defaults, which are also its safest settings.
claims: [library-dramatiq]
requires:
  pip: ["dramatiq[redis]==2.2.1"]
app:
  cwd: apps
  worker: dramatiq dramatiq_starter --processes 1 --threads 2
  enqueue: dramatiq_starter:send
  inspect: dramatiq
redis: {appendonly: yes}
jobs: 6
work: 300ms
# After the `heartbeat_timeout` of 60 s, each fetch requeues a dead worker's messages with a probability of
# 0.001. So the time is random, and only the preset's `recover_within` bounds it.
cases:
  safest-kill-before:
    faults: [{do: kill, target: worker, at: before-effect, job: 3}]
    expect: &requeued {recovery: "> 55"}
  safest-kill-after:
    faults: [{do: kill, target: worker, at: after-effect, job: 3}]
    expect: *requeued
  safest-kill-child:
    faults: [{do: kill-child, target: worker, at: before-effect, job: 3}]
    expect: *requeued
  safest-partition:
    about: >-
      Requests time out after 5 s. A fetch that does is like one whose reply is dropped, and an
      acknowledgement that does is not sent again.
    faults: [{do: partition, target: worker, at: before-effect, job: 3, for: 6s}]
    recover_within: 30m  # no worker dies, so maintenance has nothing to requeue
    expect: {stranded: any, leftover: any}
  safest-drop-reply:
    about: >-
      The messages are assigned to a worker that never received them. Its heartbeat continues, so nothing
      requeues them while it lives.
    faults:
      - {id: late, do: start, target: worker, when: enqueued}
      - {do: drop-reply, target: worker, when: late.fired, wire: {match: dramatiq fetch, side: reply}}
    recover_within: 30m
    expect: {stranded: ">= 1"}
  safest-restart:
    about: >-
      In some trials a message that was being fetched as the connection broke stays assigned to the live
      worker.
    faults: [{do: restart, target: redis, at: before-effect, job: 3, for: 2s}]
    recover_within: 30m
    expect: {stranded: any}
