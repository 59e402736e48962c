app:
  setup: python manage.py migrate
  worker: celery -A shop worker
  enqueue: shop.tasks:send
  inspect: celery
redis: {appendonly: yes}
