#pragma once

#include <string>
#include <variant>
#include <vector>

#include "launch/agent.h"
#include "launch/doctor.h"
#include "launch/keygen.h"
#include "launch/launch.h"
#include "launch/rank.h"
#include "launch/serve.h"
#include "launch/status.h"
#include "worker/convert.h"
#include "worker/inspect.h"
#include "worker/pack.h"
#include "worker/predict.h"
#include "worker/train.h"

namespace shoal::launch {

// The answer to --help or --version.
struct Answer {
  std::string text;
};

using Command = std::variant<Answer, TrainOptions, PredictOptions, InspectOptions, PackOptions,
                             ConvertOptions, LaunchOptions, ServeOptions, DoctorOptions,
                             StatusOptions, KeygenOptions, AgentOptions, RankOptions>;

// `words` are the arguments after the program's name. Throws UsageError. The flags that stand for
// variables set them.
Command ParseCommandLine(std::vector<std::string> words);

}  // namespace shoal::launch
