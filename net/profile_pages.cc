#include "net/profile_pages.h"

#include <algorithm>
#include <string>

#include "net/numbers.h"

namespace shoal::protocol {
namespace {

// Each is for all the processes of a role together.
constexpr int64_t kMostWorkerEvents = 1'500'000;
constexpr int64_t kMostServerEvents = 500'000;
constexpr int kNumbersPerCall = 1 << 17;

template <class... Values>
void Put(std::vector<double>& numbers, Values... values) {
  numbers.insert(numbers.end(), {static_cast<double>(values)...});
}

void PutText(std::vector<double>& numbers, const std::string& text) {
  Put(numbers, text.size());
  for (const char byte : text) Put(numbers, static_cast<unsigned char>(byte));
}

std::string TakeText(NumberReader& in) {
  std::string text(in.TakeCount(), 0);
  for (char& byte : text) byte = in.TakeWhole<char>(255);
  return text;
}

std::vector<double> Write(const Profile& profile) {
  std::vector<double> numbers;
  Put(numbers, profile.labels.size());
  for (const Profile::Label& label : profile.labels) {
    Put(numbers, static_cast<int>(label.kind));
    PutText(numbers, label.type);
    PutText(numbers, label.name);
    Put(numbers, label.count, label.total_us);
  }
  Put(numbers, profile.meetings.size());
  for (const auto& [enter_us, leave_us] : profile.meetings) Put(numbers, enter_us, leave_us);
  for (const Profile::Event& event : profile.events) {
    Put(numbers, event.begin_us, event.end_us, event.bytes, event.label, event.thread);
  }
  return numbers;
}

Profile Read(NumberReader in) {
  Profile profile;
  profile.labels.resize(in.TakeCount());
  for (Profile::Label& label : profile.labels) {
    label = {in.TakeWhole<SpanKind>(static_cast<int>(SpanKind::kExchange)), TakeText(in),
             TakeText(in), in.TakeWhole(), in.TakeReal()};
  }
  profile.meetings.resize(in.TakeCount());
  for (Profile::Meeting& meeting : profile.meetings) meeting = {in.TakeReal(), in.TakeReal()};
  while (!in.at_end()) {
    profile.events.push_back({in.TakeReal(), in.TakeReal(), in.TakeWhole(),
                              in.TakeWhole<int>(std::ssize(profile.labels) - 1),
                              in.TakeWhole<int>(1 << 30)});
  }
  return profile;
}

}  // namespace

int64_t MostProfileEvents(Role role, int count) {
  return (role == Role::kWorker ? kMostWorkerEvents : kMostServerEvents) / count;
}

ProfilePager::ProfilePager(const Profile& profile, Role role, int rank, int count)
    : numbers_(Write(profile)), page_size_(std::max(4, kNumbersPerCall / count)) {
  Put(header_, static_cast<int>(role), rank, page_size_);
}

// Role, rank, the size of the body, how many numbers are left from there on, and the body.
std::vector<double> ProfilePager::TakePage() {
  const std::span<const double> left = std::span(numbers_).subspan(taken_);
  const std::span<const double> body = left.first(std::min(page_size_, left.size()));
  taken_ += body.size();
  std::vector<double> page = header_;
  Put(page, left.size());
  page.insert(page.end(), body.begin(), body.end());
  page.resize(page.size() + page_size_ - body.size());
  return page;
}

bool ProfileCollector::Add(std::span<const double> pages) {
  bool more = false;
  for (NumberReader in(pages); !in.at_end();) {
    const auto role = in.TakeWhole<Role>(static_cast<int>(Role::kServer));
    std::vector<double>& numbers = numbers_[{role, in.TakeWhole<int>(kMaxWorkers - 1)}];
    const size_t size = in.TakeCount();
    const auto left = in.TakeWhole<size_t>();
    const std::span<const double> body = in.TakeUnchecked(size).first(std::min(size, left));
    numbers.insert(numbers.end(), body.begin(), body.end());
    more |= left > size;
  }
  return more;
}

JobProfile ProfileCollector::Finish() && {
  JobProfile profiles;
  for (auto& [process, numbers] : numbers_) {
    profiles[process] = Read(NumberReader(std::exchange(numbers, {})));
  }
  return profiles;
}

}  // namespace shoal::protocol
