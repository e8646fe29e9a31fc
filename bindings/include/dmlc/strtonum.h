#pragma once

#include <string>

// What the optimizers of MXNet programs read their settings with.
namespace dmlc {

using std::stod;
using std::stof;

}  // namespace dmlc
