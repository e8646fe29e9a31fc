#include "launch/status.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <ostream>
#include <thread>

#include "engine/printable.h"
#include "engine/text.h"
#include "watch/status_socket.h"

namespace shoal::launch {
namespace {

using Json = nlohmann::ordered_json;
using Lines = std::vector<std::string>;

constexpr std::chrono::seconds kRefreshInterval(1);
// Long enough for a restart.
constexpr int kRefreshesWithoutJob = 5;
constexpr std::string_view kRow =
    "{:<12} {:>9} {:>8} {:>10} {:>10} {:>12} {:>12} {:>6} {:>8} {:>8}";

// A job that does not answer has only "pid" and "error". Worker 0 has another process id after a
// restart, so a job that has an id is followed by that.
Json AskJobs(const StatusOptions& options, const std::string& job_id = "") {
  Json jobs = Json::array();
  for (const StatusAddress& address : ListRunningJobs()) {
    const bool named = options.pid.value_or(address.pid) == address.pid;
    if (!named && job_id.empty()) continue;
    try {
      const auto answer = AskForStatus(address);
      if (!answer) continue;
      Json job = Json::parse(*answer);
      if (named || job.at("job_id") == job_id) jobs.push_back(std::move(job));
    } catch (const std::exception& error) {
      if (named) jobs.push_back({{"pid", address.pid}, {"error", error.what()}});
    }
  }
  return jobs;
}

std::string NameOf(const Json& process) {
  const std::string role = Printable(process.at("role"));
  return role == "scheduler" ? role : StrCat(role, " ", process.at("rank").get<int>());
}

std::string FormatRow(const Json& process) {
  const auto number = [&](const char* name) { return process.at(name).get<double>(); };
  const auto rate = [&](const char* name) {
    return number(name) == 0 ? "-"
                             : fmt::format("{:.{}f}", number(name), number(name) < 100 ? 1 : 0);
  };
  const auto bytes = [&](const char* name) {
    return FormatBytes(static_cast<int64_t>(number(name)));
  };
  const auto share = [&](const char* name) {
    return fmt::format("{:.0f}%", 100 * process.at("time_shares").at(name).get<double>());
  };
  const bool works = process.at("role") == "worker";
  return fmt::format(
      kRow, NameOf(process), process.at("role") == "scheduler" ? "-" : process.at("step").dump(),
      rate("steps_per_second"), rate("samples_per_second"), bytes("memory_bytes"),
      bytes("sent_bytes_per_second") + "/s", bytes("received_bytes_per_second") + "/s",
      works ? share("input") : "-", share("compute"), works ? share("exchange") : "-");
}

std::string FormatHoldUp(const Json& processes) {
  const auto found = std::find_if(processes.begin(), processes.end(), [](const Json& process) {
    return process.at("holds_up_others").get<bool>();
  });
  if (found == processes.end()) return "nobody is holding the others up";
  const double silence = found->at("silent_seconds");
  return NameOf(*found) + " is holding the others up" +
         (silence > 0 ? fmt::format(": it has been silent for {:.0f} s", silence) : "");
}

void FormatJob(const Json& job, Lines& lines) {
  if (job.contains("error")) return lines.push_back(Printable(job.at("error")));
  std::string title = StrCat("job ", job.at("pid").get<int>());
  if (job.at("restarts") > 0) title += StrCat(", restart ", job.at("restarts").get<int>());
  title += ":";
  for (const Json& word : job.at("command")) title += " " + Printable(word);
  lines.push_back(title);
  const Json& processes = job.at("processes");
  if (processes.empty()) return lines.push_back("it is starting");
  // Above the rows, which may not all fit on the screen.
  if (processes.size() > 1) lines.push_back(FormatHoldUp(processes));
  lines.push_back(fmt::format(kRow, "process", "step", "steps/s", "samples/s", "memory", "sent",
                              "received", "input", "compute", "exchange"));
  for (const Json& process : processes) lines.push_back(FormatRow(process));
}

Lines FormatJobs(const Json& jobs) {
  Lines lines;
  for (const Json& job : jobs) {
    if (!lines.empty()) lines.emplace_back();
    FormatJob(job, lines);
  }
  return lines;
}

// Over the last drawing, with the terminal's wrapping off so that the lines can be counted.
size_t Redraw(Lines lines, size_t drawn, std::ostream& out) {
  winsize size{};
  const size_t rows =
      ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 2 ? size.ws_row : 24;
  if (lines.size() >= rows) {
    lines[rows - 2] = StrCat("and ", lines.size() - rows + 2, " more lines; --once shows all");
    lines.resize(rows - 1);
  }
  out << fmt::format("{}\033[J\033[?7l{}\n\033[?7h", drawn > 0 ? StrCat("\033[", drawn, "F") : "",
                     fmt::join(lines, "\n"))
      << std::flush;
  return lines.size();
}

}  // namespace

void ShowStatus(const StatusOptions& options, std::ostream& out) {
  Json jobs = AskJobs(options);
  Require(!jobs.empty(),
          options.pid ? StrCat("process ", *options.pid, " is not worker 0 of a job of yours")
                      : "no job of yours has its worker 0 on this host");
  if (jobs.size() == 1 && jobs[0].contains("error")) Fail(Printable(jobs[0].at("error")));
  if (options.json) {
    out << jobs.dump(2) << '\n';
  } else if (options.once || isatty(STDOUT_FILENO) == 0) {
    for (const std::string& line : FormatJobs(jobs)) out << line << '\n';
  } else {
    const std::string job_id = jobs[0].value("job_id", "");
    size_t drawn = 0;
    for (int misses = 0; misses < kRefreshesWithoutJob; jobs = AskJobs(options, job_id)) {
      misses = jobs.empty() ? misses + 1 : 0;
      if (!jobs.empty()) drawn = Redraw(FormatJobs(jobs), drawn, out);
      std::this_thread::sleep_for(kRefreshInterval);
    }
    out << "the job has ended\n";
  }
}

}  // namespace shoal::launch
