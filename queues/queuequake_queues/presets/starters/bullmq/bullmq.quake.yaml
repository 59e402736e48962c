# Run it with: queuequake run bullmq.quake.yaml
name: bullmq-starter
about: What becomes of a job when its BullMQ worker is killed.
# Installed into a cached environment. Delete this to run the app in your own.
requires:
  npm: [bullmq@6.9.0, ioredis@6.2.0]
app:
  worker: node bullmq_starter.mjs worker
  producer: node bullmq_starter.mjs producer
  inspect: bullmq
redis: {appendonly: yes}
jobs: 10
cases:
  killed-before-effect:
    faults: [{do: kill, target: worker, at: before-effect, job: 5}]
  killed-after-effect:
    faults: [{do: kill, target: worker, at: after-effect, job: 5}]
