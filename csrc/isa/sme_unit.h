namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const MatrixUnit without_float64 = Vocabulary::with_kernels(sme_outline(false));
extern constinit const MatrixUnit with_float64 = Vocabulary::with_kernels(sme_outline(true));
}  // namespace gemmkit::GEMMKIT_BACKEND
