#pragma once

#include <list>
#include <string>
#include <vector>

#include "agent.pb.h"
#include "launch/event_loop.h"
#include "launch/this_host.h"

namespace shoal::launch {

// An agent's part in finding out which hosts reach which, and how fast, over plain TCP. What it
// receives there is compared with a greeting or thrown away.
class Prober final : private EventLoop::Source {
 public:
  // `timeout` is for a call to be answered.
  Prober(EventLoop& loop, std::chrono::milliseconds timeout) : Source(loop), timeout_(timeout) {}

  wire::Listening Listen(const wire::Listen& order);
  // Leaves callers waiting for whoever takes the socket.
  void StopGreeting() { greeting_.clear(); }
  // Stops answering. The socket is not open unless Listen has succeeded.
  Fd TakeListener();

  void Dial(const wire::Dial& order);
  std::vector<wire::Dialed> TakeResults() { return std::exchange(results_, {}); }

 private:
  struct Call {
    wire::Dial order;
    Fd socket;  // Closed when the call is over.
    Clock::time_point deadline;
    std::string heard;
    std::optional<Clock::time_point> answered;
    int64_t sent_bytes = 0;
  };

  void BeforeWait() override;
  void AfterWait() override;

  void Answer();
  void Hear(Call& call);
  void Send(Call& call);
  void Finish(Call& call, const std::string& error);

  std::chrono::milliseconds timeout_;
  Listener listener_;
  std::string greeting_;
  std::list<Fd> callers_;
  std::list<Call> calls_;
  std::vector<wire::Dialed> results_;
};

}  // namespace shoal::launch
