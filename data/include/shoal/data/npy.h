#pragma once

#include <filesystem>
#include <optional>

#include <shoal/engine/ndarray.h>

namespace shoal {

// Reads NumPy's .npy file of booleans, integers or floats, in any byte order and layout, onto the
// CPU. A scalar gets the shape (1,). With `dtype` the values are converted, and one that an
// integer type cannot hold exactly, or an integer that a float type would round, throws.
NDArray LoadNpy(const std::filesystem::path& path, std::optional<DType> dtype = std::nullopt,
                Engine& engine = Engine::Default());

// Waits for the array and writes it. On failure `path` is left as it was.
void SaveNpy(const std::filesystem::path& path, const NDArray& array);

}  // namespace shoal
