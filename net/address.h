#pragma once

#include <optional>
#include <string>
#include <vector>

#include "net/job.h"
#include "net/messages.h"

struct sockaddr;     // NOLINT(readability-identifier-naming)
struct sockaddr_in;  // NOLINT(readability-identifier-naming)

// An address here is IPv4, in dotted numbers.
namespace shoal::protocol {

struct Interface {
  std::string name;
  std::string address;
  std::string netmask;
};

struct OpenPort {
  int fd = -1;
  int port = 0;
};

// Where a process stands in its job's network.
struct Site {
  // Throws if the root cannot be found or reached, if it is off loopback and the job has no key,
  // or if the job's interface is not this host's. It sends nothing, apart from looking up names.
  static Site Find(const JobConfig& job);

  Endpoint root;  // With an address for its host.
  Interface own;  // Where this process listens.
};

bool IsAddress(const std::string& text);
bool IsLoopback(const std::string& address);
// Whether traffic to it stays within this host.
bool IsOwnAddress(const std::string& address);
bool IsOnOwnSubnet(const std::string& address);

// Those that are up, apart from loopback. One with a default route comes first.
std::vector<Interface> ListInterfaces();
// The one that `wanted` names, by its name, its address or a host name. Empty if that is only this
// host's name for its own loopback, which says nothing. Throws if it is none of ListInterfaces().
std::optional<Interface> FindInterface(const std::string& wanted);
// Throws if there is no route.
Interface InterfaceThatReaches(const Endpoint& root);
// Empty if the name is unknown.
std::vector<std::string> LookUp(const std::string& host);
// One address of the scheduler's host, and loopback only if there is no other. Throws if none.
std::string LookUpRoot(const std::string& host);

sockaddr_in SocketAddressOf(const Endpoint& endpoint);
// Empty unless it is IPv4.
std::string AddressOf(const sockaddr* address);
// The address at the other end of a connection. Empty if `fd` is none.
std::string PeerAddress(int fd);
// A TCP socket that listens, for JobConfig::listen_fd. The caller owns it.
OpenPort OpenFreePort(const std::string& address);
// Makes an inherited socket fit for ZeroMQ, which aborts on any other. Throws unless it listens at
// `port`, and if `only_loopback`, on loopback.
void PrepareListener(int fd, int port, bool only_loopback);

}  // namespace shoal::protocol
