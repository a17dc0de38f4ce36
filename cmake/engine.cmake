# The engine: gemmkit_engine.
