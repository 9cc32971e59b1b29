"""Loop schedules: a nest goes in, and kernels come out, with their loops ordered for a device.

:mod:`.cpu` and :mod:`.gpu` are the two schedules. Nothing here knows source text or a driver.
"""
