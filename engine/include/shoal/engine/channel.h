#pragma once

#include <compare>
#include <iosfwd>
#include <string_view>

#include <shoal/engine/ndarray.h>

namespace shoal {

// A device of one of a job's workers.
struct Place {
  // "cpu", "gpu:1", or with a rank other than 0, "2/gpu:0". Throws for anything else.
  static Place Parse(std::string_view text);

  friend auto operator<=>(const Place&, const Place&) = default;

  int rank = 0;
  Context ctx;
};

// As Parse reads it.
std::ostream& operator<<(std::ostream& out, Place place);

// Carries arrays between a job's workers; ConnectWorkers in <shoal/kvstore/kvstore.h> makes one.
// Use it from one thread, with the arrays of one engine, which must outlive it.
class Channel {
 public:
  // Without Close, the rest of the job takes this worker to have failed.
  virtual ~Channel() = default;

  virtual int rank() const = 0;
  virtual int num_workers() const = 0;

  // These only queue work. One worker's sends to another meet that one's receives in the order of
  // the calls, and each pair needs the same number of bytes. A send holds its array until it has
  // been received. If the array could not be computed, the job ends with that cause.
  virtual void Send(const NDArray& array, Place to) = 0;
  virtual void Receive(const NDArray& array, Place from) = 0;

  // Blocks until queued transfers are done and every worker has called it.
  virtual void Close() = 0;
};

}  // namespace shoal
