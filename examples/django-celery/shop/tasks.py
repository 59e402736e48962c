import requests
from celery import shared_task
from django.conf import settings
from django.core.mail import send_mail

from shop.models import Order


@shared_task(autoretry_for=[requests.RequestException], retry_backoff=True)
def fulfil_order(order_id):
    order = Order.objects.get(id=order_id)
    requests.post(
        f"{settings.PAYMENTS_URL}/charges",
        json={"order": order.id, "cents": order.cents},
        headers={"Idempotency-Key": f"order-{order.id}"},
        timeout=30,
    ).raise_for_status()
    send_mail(f"Receipt for order {order.id}", "Thank you.", "shop@example.com", [order.email])
