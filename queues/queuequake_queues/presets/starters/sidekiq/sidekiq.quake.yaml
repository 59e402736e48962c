# Run it with: queuequake run sidekiq.quake.yaml
# To see Sidekiq on its defaults, add: --set app.env.SETTINGS=defaults
name: sidekiq-starter
about: The outcome of a job when its Sidekiq worker is killed.
# On Debian: apt-get install ruby-sidekiq ruby-gitlab-sidekiq-fetcher
# For Sidekiq 7 or 8: gem install sidekiq
requires:
  programs: [ruby, sidekiq]
app:
  worker: sidekiq --require ./sidekiq_starter.rb --concurrency 1
  producer: ruby sidekiq_starter.rb
  inspect: sidekiq
redis: {appendonly: yes}
jobs: 10
cases:
  killed-before-effect:
    faults: [{do: kill, target: worker, at: before-effect, job: 5}]
  killed-after-effect:
    faults: [{do: kill, target: worker, at: after-effect, job: 5}]
  basic-fetch:
    about: Without the reliable fetch, the job is lost with the process.
    app: {env: {SETTINGS: defaults}}
    faults: [{do: kill, target: worker, at: before-effect, job: 5}]
    expect: {lost: 1}
