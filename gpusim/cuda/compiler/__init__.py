"""The compiler behind `cuda.jit`: it lowers a Python function's syntax tree to a PTX module.

It is a partial evaluator: it walks the function like an interpreter, at compile time. Whatever is known then stays an
ordinary Python object, so constant folding, inlining and unrolling need no passes of their own. Whatever is known only
at run time is a `Value` in a register, and operating on a Value emits an instruction.

A good order to read it in:

    driver                                   the stages, from a function to a program
    types, values, operators, builder        numbers, and how instructions are emitted
    expressions, statements, loops, calls    the walk over the syntax tree
    joins, phi, liveness                     variables where paths of control meet
    arrays, parameters                       memory, and how arguments arrive
    optimize, portable                       passes over the finished code
"""
