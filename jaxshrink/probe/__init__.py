"""The part of jaxshrink that runs inside the user's interpreter, and the only one that imports JAX.

It is loaded under another name by `boot.py`, so it uses relative imports, and runs on Python 3.9.
Only `compat` imports JAX's private modules.
"""
