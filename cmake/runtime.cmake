# The hosted runtime: gemmkit_runtime.
