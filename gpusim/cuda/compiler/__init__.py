"""The compiler behind `cuda.jit`: a Python function's AST to a PTX module.

It is an interpreter that runs the function once, at compile time. Whatever is known then stays an ordinary Python
object. Whatever is known only at run time is a `Value`, and operating on a Value emits an instruction.
"""
