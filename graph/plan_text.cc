#include <sstream>

#include "engine/text.h"
#include "graph/plan.h"

namespace shoal {
namespace {

void DescribeStep(const Plan& plan, const Plan::Step& step, std::ostream& out) {
  out << "  " << (step.calls_backward ? "gradient of " : "") << step.type << " '" << step.name
      << "'";
  if (step.kind == Plan::Step::Kind::kTransfer) {
    out << " from " << plan.buffers[step.inputs[0].buffer].ctx << " to " << step.ctx;
  }
  out << '\n';
  for (const Plan::Operand& result : step.calls_backward ? step.input_grads : step.outputs) {
    if (result.buffer == Plan::kNone) continue;
    const Plan::Buffer& buffer = plan.buffers[result.buffer];
    out << "    " << buffer.name << ": " << buffer.spec;
    if (buffer.home == Plan::Buffer::Home::kArena) out << " at " << buffer.offset;
    if (result.request == OpRequest::kWriteInplace) out << ", in place";
    if (result.request == OpRequest::kAdd) out << ", added";
    out << '\n';
  }
  if (step.workspace != Plan::kNone) {
    out << "    workspace: " << FormatBytes(plan.buffers[step.workspace].spec.size_bytes()) << '\n';
  }
}

}  // namespace

std::string DescribePlan(const Plan& plan) {
  std::ostringstream out;
  for (const auto* segments : {&plan.forward_segments, &plan.backward_segments}) {
    for (const Plan::Segment& segment : *segments) {
      out << (segments == &plan.forward_segments ? "Forward" : "Backward") << " segment on "
          << plan.steps[segment.begin].ctx << '\n';
      for (int step = segment.begin; step < segment.end; ++step) {
        DescribeStep(plan, plan.steps[step], out);
      }
    }
  }
  if (plan.arenas.size() > 1) {
    for (const auto& [ctx, arena] : plan.arenas) {
      out << "Arena on " << ctx << ": " << arena.bytes << " bytes\n";
    }
  }
  out << "Arena: " << plan.arena_bytes() << " bytes\n";
  return out.str();
}

}  // namespace shoal
