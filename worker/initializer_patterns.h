#pragma once

#include <vector>

#include <shoal/engine/shape.h>

// First values whose elements are not drawn one by one. Each throws for a shape that it cannot
// fill.

namespace shoal {

// Makes the rows of a random matrix orthogonal and of length `scale`, or its columns if those are
// fewer. All axes but the first are flattened.
std::vector<float> Orthogonalize(std::vector<float> matrix, const Shape& shape, double scale);

// The kernels with which a Deconvolution interpolates.
std::vector<float> BilinearKernels(const Shape& shape);

// Zero, but for the second of the four gates.
std::vector<float> LstmBias(const Shape& shape, float forget_bias);

}  // namespace shoal
