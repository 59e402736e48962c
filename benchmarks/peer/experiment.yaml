title: A worker killed after its effect loses no job
description: Start Redis, enqueue 200 jobs, kill the worker after the 100th effect, and count the losses.
method:
  - {type: action, name: start, provider: {type: python, module: steps, func: start_services}}
  - {type: action, name: enqueue, provider: {type: python, module: steps, func: enqueue_jobs}}
  - {type: action, name: kill, provider: {type: python, module: steps, func: kill_and_restart}}
steady-state-hypothesis:
  title: No job is lost
  probes:
    - {type: probe, name: lost, tolerance: 0, provider: {type: python, module: steps, func: count_lost_jobs}}
rollbacks:
  - {type: action, name: stop, provider: {type: python, module: steps, func: stop_services}}
