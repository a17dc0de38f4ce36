"""install() and the launcher, which put unchanged NumPy programs on gemmkit."""
