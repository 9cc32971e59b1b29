"""Loop schedules: a nest goes in, and kernels come out, with their loops arranged for a device.

:mod:`.cpu` and :mod:`.gpu` are the two schedules, and the other modules are their steps. Nothing
here depends on the language of the generated code, or on a driver.
"""
