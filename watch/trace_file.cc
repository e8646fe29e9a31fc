#include "watch/trace_file.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include <shoal/engine/error.h>

#include "data/atomic_file.h"
#include "watch/clock_map.h"

namespace shoal {
namespace {

constexpr int kTraceVersion = 1;

std::string Quoted(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

const char* CategoryOf(SpanKind kind) {
  constexpr std::array kNames = {"forward", "backward", "launch",  "update",
                                 "copy",    "input",    "exchange"};
  return kNames[static_cast<size_t>(kind)];
}

std::string TitleOf(const Profile::Label& label) {
  return label.type + (label.kind == SpanKind::kBackward ? " backward" : "") +
         (label.name.empty() ? "" : " " + label.name);
}

const char* TitleOfRow(SpanKind kind) {
  if (kind == SpanKind::kForward || kind == SpanKind::kBackward) return "compute";
  return CategoryOf(kind);
}

// Writes by formatting, since a tree of millions of events would take gigabytes.
class TraceWriter {
 public:
  explicit TraceWriter(const std::filesystem::path& path) : file_(path) {
    file_.WriteText(
        fmt::format(R"({{"version":{},"displayTimeUnit":"ms","traceEvents":[)", kTraceVersion));
  }

  void AddProcess(const std::string& name, const Profile& profile, const ClockMap& clock,
                  double zero_us) {
    ++pid_;
    rows_.clear();
    last_tid_ = 0;
    AddName("process_name", 0, name);
    std::vector<std::string> titles(profile.labels.size());
    std::ranges::transform(profile.labels, titles.begin(),
                           [](const auto& label) { return Quoted(TitleOf(label)); });
    std::vector<Profile::Event> events(profile.events.begin(), profile.events.end());
    std::ranges::stable_sort(events, {}, &Profile::Event::begin_us);
    for (const Profile::Event& event : events) {
      const SpanKind kind = profile.labels[event.label].kind;
      const double begin_us = clock.ToReference(event.begin_us);
      Add(fmt::format(
          R"("ph":"X","tid":{},"cat":"{}","name":{},"ts":{:.3f},"dur":{:.3f}{})",
          ChooseRow(kind, event), CategoryOf(kind), titles[event.label], begin_us - zero_us,
          clock.ToReference(event.end_us) - begin_us,
          event.bytes > 0 ? fmt::format(R"(,"args":{{"bytes":{}}})", event.bytes) : ""));
    }
  }

  void Commit() {
    file_.WriteText("\n]}\n");
    file_.Commit();
  }

 private:
  struct Row {
    int tid = 0;
    double busy_until_us = 0;
  };

  void Add(const std::string& fields) {
    file_.WriteText(
        fmt::format("{}\n{{\"pid\":{},{}}}", std::exchange(separator_, ","), pid_, fields));
  }

  void AddName(const char* what, int tid, const std::string& name) {
    Add(fmt::format(R"("ph":"M","tid":{},"name":"{}","args":{{"name":{}}})", tid, what,
                    Quoted(name)));
  }

  // Viewers cannot draw spans that overlap in one row.
  int ChooseRow(SpanKind kind, const Profile::Event& event) {
    std::vector<Row>& rows = rows_[{TitleOfRow(kind), event.thread}];
    auto row =
        std::ranges::find_if(rows, [&](const Row& r) { return r.busy_until_us <= event.begin_us; });
    if (row == rows.end()) {
      row = rows.insert(row, {++last_tid_});
      AddName("thread_name", row->tid, TitleOfRow(kind));
    }
    row->busy_until_us = event.end_us;
    return row->tid;
  }

  AtomicFile file_;
  const char* separator_ = "";
  int pid_ = 0;
  int last_tid_ = 0;
  std::map<std::pair<std::string_view, int>, std::vector<Row>> rows_;  // By title and thread.
};

}  // namespace

void WriteTrace(const std::filesystem::path& path, const protocol::JobProfile& job) {
  const std::vector<Profile::Meeting>& reference = job.at({Role::kWorker, 0}).meetings;
  TraceWriter writer(path);
  for (const auto& [process, profile] : job) {
    const ClockMap clock(profile.meetings, reference);
    writer.AddProcess(StrCat(process.first, " ", process.second), profile, clock,
                      reference.front().enter_us);
  }
  writer.Commit();
}

}  // namespace shoal
