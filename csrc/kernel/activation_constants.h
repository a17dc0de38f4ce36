// Written by tools/fit_activations.py. Polynomials have their constant term first.
#pragma once

namespace gemmkit {

template <class T>
struct ActivationConstants;

template <>
struct ActivationConstants<float> {
  static constexpr int fraction_bits = 23;
  static constexpr int exponent_bias = 127;
  static constexpr int weighted_headroom = 6;
  static constexpr int gelu_headroom = -2;
  static constexpr float log2_e = 0x1.715476p+0f;
  static constexpr float ln2_short = 0x1.62e4p-1f;
  static constexpr float ln2_rest = 0x1.7f7d1cp-20f;
  static constexpr float decay[] = {-0x1p+0f,       0x1.fffffep-2f,  -0x1.5554bp-3f,
                                    0x1.555674p-5f, -0x1.1227f8p-7f, 0x1.6bebe2p-10f};
  static constexpr float sigmoid_limit = 0x1.601e68p+6f;
  static constexpr float silu_limit = 0x1.70c11ap+6f;
  static constexpr float gelu_tanh_limit = 0x1.46a76p+3f;
  static constexpr float linear_short = 0x1.9884p+0f;
  static constexpr float linear_rest = 0x1.4cf50ep-18f;
  static constexpr float cubic = 0x1.2444f2p-4f;
  static constexpr float cubic_rest = 0x1.49b16ap-29f;
  static constexpr float gelu_limit = 0x1.a53e1ap+3f;
  static constexpr float gaussian[] = {-0x1.000022p-1f, 0x1.fffef8p-4f, -0x1.5556bcp-6f,
                                       0x1.5706cep-9f, -0x1.113ab2p-12f};
  static constexpr float tail_numerator[] = {0x1p+1f, 0x1.4e66bcp+0f, 0x1.a3b5eep-2f,
                                             0x1.c5101ap-5f, 0x1.da96c2p-11f};
  static constexpr float tail_denominator[] = {0x1p+0f,        0x1.73756ap+0f, 0x1.b9b312p-1f,
                                               0x1.068316p-2f, 0x1.1c85aep-5f, 0x1.27bf28p-11f};
};

template <>
struct ActivationConstants<double> {
  static constexpr int fraction_bits = 52;
  static constexpr int exponent_bias = 1023;
  static constexpr int weighted_headroom = 9;
  static constexpr int gelu_headroom = -2;
  static constexpr double log2_e = 0x1.71547652b82fep+0;
  static constexpr double ln2_short = 0x1.62e42fefa4p-1;
  static constexpr double ln2_rest = -0x1.8432a1b0e2634p-43;
  static constexpr double decay[] = {-0x1p+0,
                                     0x1.0000000000005p-1,
                                     -0x1.5555555555539p-3,
                                     0x1.5555555552257p-5,
                                     -0x1.1111111119082p-7,
                                     0x1.6c16c17ef6319p-10,
                                     -0x1.a01a0174e07f8p-13,
                                     0x1.a019a71ac40f5p-16,
                                     -0x1.71de883c0e2c6p-19,
                                     0x1.28a238275caeep-22,
                                     -0x1.ae6bcbb797d32p-26};
  static constexpr double sigmoid_limit = 0x1.628b76e3a7b61p+9;
  static constexpr double silu_limit = 0x1.65a9f84f82e63p+9;
  static constexpr double gelu_tanh_limit = 0x1.5376fb80c3bf8p+4;
  static constexpr double linear_short = 0x1.9884533d44p+0;
  static constexpr double linear_rest = -0x1.35ee5e069876p-41;
  static constexpr double cubic = 0x1.2444f2a4d8b4bp-4;
  static constexpr double cubic_rest = -0x1.6c843a29d1c7p-61;
  static constexpr double gelu_limit = 0x1.2cf9a103de7e7p+5;
  static constexpr double gaussian[] = {
      -0x1.ffffffffff74p-2,   0x1.fffffffffee89p-4,  -0x1.55555555543b9p-6, 0x1.5555555550b01p-9,
      -0x1.111111111792cp-12, 0x1.6c16c17ef3dc2p-16, -0x1.a01a0174dd63p-20, 0x1.a019a71ac081p-24,
      -0x1.71de883c0a9e1p-28, 0x1.28a238275983bp-32, -0x1.ae6bcbb792c47p-37};
  static constexpr double tail_numerator[] = {0x1p+1,
                                              0x1.87ef2f05a2147p+1,
                                              0x1.2906131f42727p+1,
                                              0x1.1ddb6bd9199d5p+0,
                                              0x1.7cfe5c0e08fddp-2,
                                              0x1.6ae08f3359468p-4,
                                              0x1.ed581834211bdp-7,
                                              0x1.ce1716c9ed669p-10,
                                              0x1.0ee15fa6c9818p-13,
                                              0x1.29cfcb0e8cd96p-18,
                                              -0x1.4d54132e4b5a9p-26};
  static constexpr double tail_denominator[] = {0x1p+0,
                                                0x1.2a18ac5221e31p+1,
                                                0x1.425bbdb42ca55p+1,
                                                0x1.ab53edefcfe8ep+0,
                                                0x1.8193b13b58438p-1,
                                                0x1.f07ec57957dfap-3,
                                                0x1.cfcd7bbba732cp-5,
                                                0x1.37cf8a823af38p-7,
                                                0x1.224d145249545p-10,
                                                0x1.53727b68a49adp-14,
                                                0x1.7540691ab8616p-19,
                                                -0x1.a1c3e53d98c2fp-27};
};

}  // namespace gemmkit
