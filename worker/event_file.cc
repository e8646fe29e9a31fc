#include "worker/event_file.h"

#include <fmt/core.h>
#include <glog/logging.h>
#include <isa-l/crc.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <chrono>
#include <cstring>

#include <shoal/engine/error.h>

#include "data/atomic_file.h"
#include "tensorboard.pb.h"

namespace shoal {
namespace {

double WallSeconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

tensorboard::Event EventAt(int64_t step) {
  tensorboard::Event event;
  event.set_wall_time(WallSeconds());
  event.set_step(step);
  return event;
}

template <class T>
std::string BytesOf(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// A TFRecord's checksum is a rotated and shifted CRC-32C.
std::string WithChecksum(std::string bytes) {
  const uint32_t crc = ~crc32_iscsi(reinterpret_cast<unsigned char*>(bytes.data()),
                                    static_cast<int>(bytes.size()), ~0U);
  return bytes + BytesOf(std::rotr(crc, 15) + 0xa282ead8U);
}

}  // namespace

// TensorBoard reads a folder's files in the order of their names.
EventFile::EventFile(const std::filesystem::path& folder)
    : path_(folder / fmt::format("events.out.tfevents.{:.6f}.{}", WallSeconds(), getpid())) {
  MakeFolder(folder);
  tensorboard::Event first = EventAt(0);
  first.set_file_version("brain.Event:2");
  stream_.open(path_, std::ios::binary);
  if (stream_) Write(first.SerializeAsString());
  Require(stream_.good(), "cannot write in the log folder ", folder, ": ", std::strerror(errno));
}

void EventFile::StartAt(int64_t step) {
  tensorboard::Event event = EventAt(step);
  event.mutable_session_log()->set_status(1);
  Append(event.SerializeAsString());
}

void EventFile::Add(int64_t step, const Scalars& scalars) {
  tensorboard::Event event = EventAt(step);
  for (const auto& [tag, number] : scalars) {
    tensorboard::Summary::Value& value = *event.mutable_summary()->add_value();
    value.set_tag(tag);
    value.set_simple_value(static_cast<float>(number));
  }
  Append(event.SerializeAsString());
}

void EventFile::Append(const std::string& record) {
  if (!stream_) return;
  Write(record);
  LOG_IF(WARNING, !stream_) << "cannot write " << path_ << ": " << std::strerror(errno)
                            << "; training goes on without it";
}

void EventFile::Write(const std::string& record) {
  stream_ << WithChecksum(BytesOf(uint64_t{record.size()})) << WithChecksum(record) << std::flush;
}

}  // namespace shoal
