"""KServe and MLServer expect `get_event_loop` to create a loop, as it did before Python 3.14."""

import sys

if sys.prefix.endswith(("kserve", "mlserver")):
    import asyncio

    def get_or_create_event_loop(get_event_loop=asyncio.get_event_loop):
        try:
            return get_event_loop()
        except RuntimeError:
            asyncio.set_event_loop(loop := asyncio.new_event_loop())
            return loop

    asyncio.get_event_loop = get_or_create_event_loop
