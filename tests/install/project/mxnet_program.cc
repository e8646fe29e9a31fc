// Calls a generated function of MXNet's C++ package, with whatever standard the project chose.

#include <mxnet-cpp/MxNetCpp.h>

#include <iostream>

int main() try {
  const mxnet::cpp::Symbol dense = mxnet::cpp::FullyConnected(
      "dense", mxnet::cpp::Symbol::Variable("x"), mxnet::cpp::Symbol::Variable("w"),
      mxnet::cpp::Symbol::Variable("b"), 2);
  std::cout << dense.ListOutputs()[0] << " in C++" << __cplusplus << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
