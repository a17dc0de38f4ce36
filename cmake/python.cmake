# The Python extension: gemmkit._native.
