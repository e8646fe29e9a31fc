#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <shoal/engine/ndarray.h>

namespace shoal {

// One entry of MXNet's .params file. A checkpoint's names are "arg:NAME" and "aux:NAME".
struct NamedArray {
  std::string name;  // Empty in a file that has no names.
  NDArray array;     // May be null.
};

// Reads what any MXNet 1.x wrote, or safetensors, in the file's order, onto the CPU. A scalar gets
// the shape (1,). A damaged file throws an Error that gives the byte offset.
std::vector<NamedArray> LoadParams(const std::filesystem::path& path,
                                   Engine& engine = Engine::Default());

// Waits for the arrays and writes them as MXNet 1.9.1 does. On failure `path` is left as it was.
void SaveParams(const std::filesystem::path& path, const std::vector<NamedArray>& arrays);

}  // namespace shoal
