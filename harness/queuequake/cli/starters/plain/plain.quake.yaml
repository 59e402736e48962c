# Run it with: queuequake run plain.quake.yaml
name: plain-starter
about: What becomes of a job when its worker is killed.
# Installed into a cached environment. Delete this to run the app in your own.
requires:
  pip: [redis==8.2.1]
# Three shell commands, run in this directory. They can be in any language.
app:
  producer: python plain_starter.py producer
  worker: python plain_starter.py worker
  inspect: python plain_starter.py inspect
# Each trial gets a fresh Redis, with these lines in its redis.conf.
redis: {appendonly: yes}
jobs: 10
# How long to wait for a job to come back before looking for it in the store.
recover_within: 10s
# Each case gets its own verdict. It passes if no job is lost, stranded, dead or applied twice.
cases:
  killed-before-effect:
    faults: [{do: kill, target: worker, at: before-effect, job: 5}]
  killed-after-effect:
    faults: [{do: kill, target: worker, at: after-effect, job: 5}]
