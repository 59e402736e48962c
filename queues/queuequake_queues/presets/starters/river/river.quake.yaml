# Run it with: queuequake run river.quake.yaml
name: river-starter
about: What becomes of a job when its River worker is killed.
# Pinned in a cached go.mod. Delete this, and run `go mod tidy`, to use your own.
requires:
  go:
    - github.com/riverqueue/river@v0.51.2
    - github.com/riverqueue/river/rivermigrate@v0.51.2
    - github.com/riverqueue/river/riverdriver/riverpgxv5@v0.51.2
    - github.com/jackc/pgx/v5/pgxpool@v5.14.1
app:
  setup: go run . setup
  worker: go run . worker
  producer: go run . producer
  inspect: river
postgres: {}
jobs: 10
cases:
  killed-before-effect:
    faults: [{do: kill, target: worker, at: before-effect, job: 5}]
  killed-after-effect:
    faults: [{do: kill, target: worker, at: after-effect, job: 5}]
