#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "net/job.h"
#include "net/log.h"
#include "net/socket.h"

namespace shoal::protocol {

// ZAP has four status codes, and they are all that a refused process learns.
constexpr int kAdmitted = 200;
constexpr int kRefused = 400;
constexpr int kRefusedForTrust = 500;

// What a process derives from its job's key, to prove that it has it and to check that others do.
// An encrypted connection is CURVE, and another is PLAIN with a password for that one listener.
// Thread-safe.
class Credentials {
 public:
  Credentials(const JobKey& key, bool trusted_network);

  // These come before the socket listens or connects.
  void Guard(Socket& listener, bool encrypted) const;
  void Present(Socket& caller, bool encrypted, const Endpoint& listener) const;
  // Lets in those who have the password of this listener of ours.
  void AcceptPasswordOf(const Endpoint& listener);

  // The reply to a ZAP request (ZeroMQ RFC 27). Logs a refusal.
  std::vector<Payload> Judge(const std::vector<Payload>& request, RejectionLog& log);

 private:
  struct KeyPair {
    JobKey::Bytes open{};
    JobKey::Bytes secret{};
  };

  KeyPair DerivePair(std::string_view purpose) const;
  KeyPair CallerPair(bool trusted_network) const;
  JobKey::Bytes PasswordOf(const std::string& listener) const;
  bool IsOurPassword(const std::string& listener, const Payload& password);

  JobKey key_;
  bool trusted_network_;
  KeyPair listener_;
  KeyPair caller_;
  std::mutex mutex_;
  std::set<std::string> listeners_;
};

}  // namespace shoal::protocol
