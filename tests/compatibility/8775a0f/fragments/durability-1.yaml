app: {worker: celery -A shop worker, enqueue: "shop.tasks:send", inspect: celery}
redis: {appendonly: yes}
jobs: 250
rate: 100
faults:
  - {id: cut, do: power-loss, target: redis, time: 1.4s..2.4s}
  - {do: start, target: worker, when: cut.healed}
