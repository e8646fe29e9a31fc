#pragma once

#include <memory>
#include <optional>
#include <string>

#include "net/address.h"
#include "net/handshakes.h"
#include "net/job.h"
#include "net/socket.h"

namespace shoal::protocol {

class Credentials;
class SocketThread;

// What a connection carries. Both ends must say the same. If the job has a key, every kind is
// authenticated.
enum class Traffic {
  kControl,    // Encrypted.
  kData,       // Encrypted, unless the job trusts its network.
  kLocalData,  // Never encrypted, and so only for peers at an address of this host.
};

// Opens a process's sockets, on its interface and under its job's key. Use it from one thread at a
// time, and keep it for as long as they are open.
class Network {
 public:
  // Throws as Site::Find does. Off loopback, it logs the interface.
  explicit Network(const JobConfig& job);
  ~Network();

  // The scheduler listens at the job's root, and the others connect to it.
  Socket OpenControl(const Socket::Options& options, const Payload& routing_id);
  // Never blocks. Throws once it is clear that the scheduler does not admit this process.
  void ThrowIfRefused();

  // At a free port of address().
  Socket Listen(Traffic traffic, const Socket::Options& options);
  Socket Connect(Traffic traffic, const Socket::Options& options, const Endpoint& listener,
                 const Payload& routing_id);

  // Where this process listens.
  const std::string& address() const { return site_.own.address; }

 private:
  bool Encrypts(Traffic traffic) const;
  Socket ListenAt(Traffic traffic, const Socket::Options& options, int port, std::optional<int> fd);
  void PrepareCaller(Socket& caller, Traffic traffic, const Endpoint& listener) const;
  void StartZap();

  JobConfig job_;
  std::string log_tag_;
  Site site_;
  Socket::Context context_;
  std::shared_ptr<RejectionLog> rejections_;
  std::unique_ptr<Credentials> credentials_;  // Null without a key.
  std::unique_ptr<SocketThread> zap_;
  std::optional<FirstHandshake> first_handshake_;
};

}  // namespace shoal::protocol
