"""moto's server, with the same answers for less processor time. Its arguments are moto's."""

import functools
import time

from moto import backends, server
from moto.sqs import models

# Each request would list moto's folders, and each message would convert the same few names.
modules = list(backends.list_of_moto_modules())
backends.list_of_moto_modules = lambda: modules
models.camelcase_to_underscores = functools.cache(models.camelcase_to_underscores)

wait_for_messages = models.Queue.wait_for_messages


def wait_without_spinning(queue, timeout):
    """moto does not wait at all while a FIFO queue has a message that its group holds back."""
    if queue.messages:
        time.sleep(0.05)
    else:
        wait_for_messages(queue, timeout)


models.Queue.wait_for_messages = wait_without_spinning
server.main()
