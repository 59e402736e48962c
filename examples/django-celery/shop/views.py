import json

from django.http import JsonResponse
from django.views.decorators.http import require_POST

from shop.models import Order
from shop.tasks import fulfil_order


@require_POST
def create_order(request):
    order = Order.objects.create(email=json.loads(request.body)["email"])
    fulfil_order.delay_on_commit(order.id)
    return JsonResponse({"id": order.id}, status=201)
