import environ

env = environ.Env()

SECRET_KEY = env("SECRET_KEY", default="for development only")
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
INSTALLED_APPS = ["shop"]
ROOT_URLCONF = "shop.urls"
DATABASES = {"default": env.db()}

PAYMENTS_URL = env("PAYMENTS_URL", default="https://localhost:8443")
MAILERS = {"default": {"OPTIONS": {"host": env("SMTP_HOST", default="localhost"), "port": 2525}}}

CELERY_BROKER_URL = env("REDIS_URL")
CELERY_TASK_ACKS_LATE = True
CELERY_TASK_REJECT_ON_WORKER_LOST = True
