from django.db import models


class Order(models.Model):
    email = models.EmailField()
    cents = models.PositiveIntegerField(default=1999)
