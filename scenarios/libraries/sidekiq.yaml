name: sidekiq
about: >-
  Sidekiq against five faults, on its defaults and on its safest settings: GitLab's reliable fetch.
claims: [library-sidekiq]
requires:
  programs: [ruby, sidekiq]
app:
  cwd: apps
  worker: sidekiq --require ./sidekiq_starter.rb --concurrency 1
  producer: ruby sidekiq_starter.rb
  inspect: sidekiq
redis: {appendonly: yes}
jobs: 6
work: 300ms
# The first worker took the cleanup lock for 3,600 s as it started, and the new one tries to take it every
# 125 s. The bounds on `recovery` allow 30 s for each worker to start and run its jobs.
recover_within: 65m
# The basic fetch has no timeout to wait for.
x-defaults: &defaults {app: {env: {SETTINGS: defaults}}, recover_within: 10m}
# The worker is one process, so `kill-child` would repeat the hour of `kill-before`.
cases:
  defaults-kill-before:
    <<: *defaults
    faults: &kill-before [{do: kill, target: worker, at: before-effect, job: 3}]
    expect: {lost: 1}
  safest-kill-before:
    faults: *kill-before
    expect: &requeued {recovery: 3570..3755}
  defaults-kill-after:
    <<: *defaults
    faults: &kill-after [{do: kill, target: worker, at: after-effect, job: 3}]
  safest-kill-after:
    faults: *kill-after
    expect: *requeued
  defaults-partition:
    <<: *defaults
    faults: &partition [{do: partition, target: worker, at: before-effect, job: 3, for: 6s}]
  safest-partition:
    faults: *partition
  defaults-drop-reply:
    <<: *defaults
    faults:
      - {id: late, do: start, target: worker, when: enqueued}
      - {do: drop-reply, target: worker, when: late.fired, wire: {match: BRPOP, side: reply}}
    expect: {lost: 1}
  safest-drop-reply:
    about: >-
      The job is on the working list of a live process, which is cleaned only once that process is gone.
    faults:
      - {id: late, do: start, target: worker, when: enqueued}
      - {do: drop-reply, target: worker, when: late.fired, wire: {match: RPOPLPUSH, side: reply}}
    expect: {stranded: 1}
  defaults-restart:
    <<: *defaults
    faults: &restart [{do: restart, target: redis, at: before-effect, job: 3, for: 2s}]
  safest-restart:
    about: >-
      The acknowledgement fails and is not sent again, so the job stays on the working list of a live process.
    faults: *restart
    expect: {leftover: 1}
