#pragma once

#include <vector>

#include "module.h"

// Memory that an array shares with another library, by DLPack or the buffer protocol.
namespace shoal::python {

// An array over the memory of a DLPack capsule. Raises if only a copy could stand for it.
NDArray Borrow(nb::handle capsule);
// Waits for the array, and returns an object with __dlpack__ and a buffer, which keeps the memory.
nb::object Lend(const NDArray& array);

// These two block, and need no GIL. The first waits for readers and writers alike.
void WaitUntilIdle(const NDArray& array);
// Other libraries know nothing of the engine, so a call on shared memory ends before it returns.
void WaitIfShared(const std::vector<NDArray>& arrays);

// The engine sees that two arrays overlap only if they have one variable, and each loan has its
// own. This gives a copy of an input that overlaps an output unseen, and otherwise the input.
NDArray ApartFrom(const std::vector<NDArray>& outputs, const NDArray& input);

// Lets go of the borrowed memory that threads without the GIL have finished with.
void ReturnLoans();

}  // namespace shoal::python
