"""Deferred evaluation: the lazy array, its context, and the tracing behind ``compile``.

An operation on a lazy array only adds a node to a graph. There are two ways to a value. Outside
``compile``, :mod:`.context` evaluates an array's graph when Python needs the elements. A compiled
function (:mod:`.compile`) is traced once on placeholders (:mod:`.recording`), and later calls find
its program by a key (:mod:`.arguments`) and guards (:mod:`.guards`). Both ways go through
:mod:`.compiler`.
"""
