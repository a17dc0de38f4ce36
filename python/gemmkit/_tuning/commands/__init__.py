"""The arguments and the output of gemmkit-tune, gemmkit-tune-report and gemmkit-shapes."""
