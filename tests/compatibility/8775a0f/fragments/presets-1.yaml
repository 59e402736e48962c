app:
  worker: celery -A shop worker
  enqueue: shop.tasks:send
  inspect: celery
redis: {}
