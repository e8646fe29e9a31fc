#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <variant>

#include <shoal/engine/error.h>

#include "launch/command_line.h"
#include "launch/failure.h"
#include "net/job.h"
#include "net/log.h"

namespace shoal::launch {
namespace {

// By default OpenMP's threads spin for milliseconds at each barrier, so any other use of their
// cores slows training a hundredfold. It reads the variable only as the program loads.
void RestartWithShortSpins(char** argv) {
  if (std::getenv("GOMP_SPINCOUNT") != nullptr || std::getenv("OMP_WAIT_POLICY") != nullptr) return;
  setenv("GOMP_SPINCOUNT", "3000", 1);
  std::error_code ignored;
  execv(std::filesystem::read_symlink("/proc/self/exe", ignored).c_str(), argv);
}

// MXNet's launchers start the same command in every role.
bool IsWorker() {
  return JobConfig::RoleFromEnvironment().value_or(Role::kWorker) == Role::kWorker;
}

int FinishOutput() {
  Require(std::cout.flush().good(), "cannot write to stdout");
  return 0;
}

int Run(const Answer& answer) {
  std::cout << answer.text;
  return FinishOutput();
}

int Run(const ServeOptions& options) {
  Serve(options);
  return 0;
}

int Run(const TrainOptions& options) {
  CheckTrainOptions(options);
  if (!IsWorker()) return Run(ServeOptions{});
  SetLogTag("worker 0");  // Until a job gives it another rank.
  Train(options);
  return 0;
}

int Run(const PredictOptions& options) {
  if (options.split.given() && !IsWorker()) return Run(ServeOptions{});
  Predict(options);
  return 0;
}

int Run(const InspectOptions& options) {
  Inspect(options, std::cout);
  return FinishOutput();
}

int Run(const PackOptions& options) {
  Pack(options);
  return 0;
}

int Run(const ConvertOptions& options) {
  Convert(options);
  return 0;
}

int Run(const LaunchOptions& options) { return Launch(options); }

int Run(const DoctorOptions& options) { return Doctor(options); }

int Run(const StatusOptions& options) {
  ShowStatus(options, std::cout);
  return FinishOutput();
}

int Run(const AgentOptions& options) { return RunAgent(options); }

int Run(const RankOptions& options) { return RunRank(options); }

int Run(const KeygenOptions& options) {
  Keygen(options);
  return 0;
}

}  // namespace
}  // namespace shoal::launch

int main(int argc, char** argv) {
  shoal::launch::RestartWithShortSpins(argv);
  std::signal(SIGXFSZ, [](int) {});  // The write then fails, and names its file.
  return shoal::launch::ReportingFailure([&] {
    shoal::InitLogging("");
    return std::visit([](const auto& command) { return shoal::launch::Run(command); },
                      shoal::launch::ParseCommandLine({argv + 1, argv + argc}));
  });
}
