from msgspec import Struct
from queuequake.extend import Call, Duration, Program, Queue


class Options(Struct, frozen=True):
    lease: Duration = 0.25


def program(options: Options) -> Program:
    return Program(
        stores=("redis",),
        worker=Call("my_queue.actors:work", (options,)),
        producer=Call("my_queue.actors:produce"),
        inspect=Call("my_queue.actors:inspect"),
        lease=options.lease,
        preload=("my_queue.actors",),
    )


QUEUE = Queue(about="One sentence.", options=Options, program=program)
