#include "kvstore/key_desk.h"

#include <algorithm>
#include <sstream>

#include <shoal/engine/error.h>

#include "kvstore/munge_note.h"
#include "net/address.h"
#include "net/core.h"
#include "net/key_request.h"
#include "net/log.h"

namespace shoal {
namespace {

using namespace std::chrono_literals;
using protocol::Endpoint;
using Clock = std::chrono::steady_clock;

// It stands both before the credential, so that no other job's desk spends it, and within.
std::string Heading(const JobConfig& job, const char* kind) {
  return StrCat("shoal-desk-1 ", kind, " ", job.job_id, "\n");
}

std::string Wrap(const std::string& heading, const std::string& body) {
  return heading + SignForOwnUser(heading + body);
}

std::string Unwrap(const std::string& heading, const std::string& datagram) {
  const std::string signed_bytes = OpenFromOwnUser(datagram.substr(heading.size()));
  Require(signed_bytes.starts_with(heading), "it was signed for another job");
  return signed_bytes.substr(heading.size());
}

// The sealed key, and then the root as text.
void ReadAnswer(const KeyRequest& request, const std::string& body, JobConfig& job) {
  job.key = request.Open(body.substr(0, KeyRequest::kAnswerBytes));
  Require(job.key.has_value(), "it was meant for another task");
  std::istringstream(body.substr(KeyRequest::kAnswerBytes)) >> job.root_host >> job.root_port;
}

}  // namespace

KeyDesk::KeyDesk(const Endpoint& first, const JobConfig& job) {
  SignForOwnUser("");  // Fails now, and not in the thread, where there is no MUNGE.
  for (int port = first.port; !socket_.Bind({first.host, port}); ++port) {
    Require(port + 1 < first.port + kPorts, "UDP ports ", first.port, " to ", port,
            " are busy; choose others with DMLC_PS_ROOT_PORT");
  }
  thread_ = std::jthread([this, job](const std::stop_token& stop) { Serve(job, stop); });
}

void KeyDesk::Serve(const JobConfig& job, const std::stop_token& stop) const {
  const ThreadLogTag tag(StrCat(Role::kScheduler));
  RejectionLog rejections("request");
  const std::string heading = Heading(job, "request");
  for (const auto end = Clock::now() + job.start_timeout;
       !stop.stop_requested() && Clock::now() < end;) {
    const auto request = socket_.Receive(50ms);
    if (!request || !request->bytes.starts_with(heading)) continue;
    try {
      const std::string sealed = KeyRequest::Answer(Unwrap(heading, request->bytes), *job.key);
      socket_.Send({request->peer, Wrap(Heading(job, "answer"),
                                        StrCat(sealed, job.root_host, " ", job.root_port))});
    } catch (const Error& error) {
      rejections.Add(StrCat(request->peer.host, " asked for the job's key, but ", error.what()));
    }
  }
}

void KeyDesk::Visit(const Endpoint& first, JobConfig& job) {
  const protocol::DatagramSocket socket;
  if (protocol::IsLoopback(first.host)) socket.Bind({.host = first.host});
  const KeyRequest request;
  const std::string heading = Heading(job, "answer");
  std::string complaint;
  std::chrono::milliseconds pause = 20ms;
  for (const auto end = Clock::now() + job.start_timeout; Clock::now() < end;) {
    // A new one each time, because MUNGE opens a credential only once.
    const std::string datagram = Wrap(Heading(job, "request"), request.bytes());
    for (int i = 0; i < kPorts; ++i) socket.Send({{first.host, first.port + i}, datagram});
    const auto answer = socket.Receive(pause);
    pause = std::min(2 * pause, 500ms);
    if (!answer || !answer->bytes.starts_with(heading)) continue;
    try {
      return ReadAnswer(request, Unwrap(heading, answer->bytes), job);
    } catch (const Error& error) {
      complaint = StrCat("; an answer came, but ", error.what());
    }
  }
  Fail("worker 0 did not share the job's key at UDP ", first, " within ",
       protocol::FormatSeconds(job.start_timeout), " (SHOAL_START_TIMEOUT)", complaint);
}

}  // namespace shoal
