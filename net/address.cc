#include "net/address.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

#include <shoal/engine/error.h>

#include "engine/text.h"

namespace shoal::protocol {
namespace {

std::string DefaultRouteInterface() {
  std::ifstream routes("/proc/net/route");
  for (std::string line; std::getline(routes, line);) {
    std::string name;
    std::string destination;
    std::istringstream(line) >> name >> destination;
    if (destination == "00000000") return name;
  }
  return "";
}

std::optional<Interface> InterfaceAt(const std::string& address) {
  for (const Interface& interface : ListInterfaces()) {
    if (interface.address == address) return interface;
  }
  return std::nullopt;
}

std::string DescribeInterfaces() {
  std::string text;
  for (const Interface& interface : ListInterfaces()) {
    text += StrCat(text.empty() ? "" : ", ", interface.name, " (", interface.address, ")");
  }
  return text.empty() ? "only loopback" : text;
}

// Debian gives a host's own name the address 127.0.1.1, while other hosts know it by a real one.
bool HidesBehindLoopback(const std::string& host, const std::string& address) {
  const std::string name = ToLower(host);
  return IsLoopback(address) && name.find_first_not_of("0123456789.") != std::string::npos &&
         !name.starts_with("localhost") && !name.ends_with("localhost");
}

// The interface by which other hosts most likely know this one. Empty if there is only loopback.
std::optional<Interface> MainInterface(const std::string& own_name) {
  const std::vector<Interface> all = ListInterfaces();
  if (all.empty()) return std::nullopt;
  Require(all.size() == 1 || all[0].name == DefaultRouteInterface(), "DMLC_PS_ROOT_URI is '",
          own_name, "', which here is a loopback address, and this host has ", DescribeInterfaces(),
          "; set it to one of these addresses, or choose one with SHOAL_INTERFACE");
  return all[0];
}

}  // namespace

Site Site::Find(const JobConfig& job) {
  const Endpoint root = {LookUpRoot(job.root_host), job.root_port};
  if (IsLoopback(root.host) && !(job.key && HidesBehindLoopback(job.root_host, root.host))) {
    return {root, {"lo", root.host}};
  }
  Require(job.key.has_value(), "the scheduler's host '", job.root_host,
          "' is not a loopback address, so the job needs a key; make one with 'shoal keygen FILE', "
          "copy it to every host, and set SHOAL_KEY_FILE=FILE");
  std::optional<Interface> own = FindInterface(job.interface);
  if (IsLoopback(root.host)) {
    if (!own) own = MainInterface(job.root_host);
    return own ? Site{{own->address, root.port}, *own} : Site{root, {"lo", root.host}};
  }
  if (job.role != Role::kScheduler) return {root, own ? *own : InterfaceThatReaches(root)};
  // The others call the root's address, which is not ours if something forwards it.
  if (const std::optional<Interface> at_root = InterfaceAt(root.host)) own = at_root;
  Require(own.has_value(), "the scheduler cannot listen at ", root,
          " (DMLC_PS_ROOT_URI): this host has ", DescribeInterfaces());
  return {root, *own};
}

bool IsAddress(const std::string& text) {
  in_addr parsed{};
  return text.find('\0') == std::string::npos && inet_pton(AF_INET, text.c_str(), &parsed) == 1;
}

bool IsLoopback(const std::string& address) {
  return IsAddress(address) && address.starts_with("127.");
}

bool IsOwnAddress(const std::string& address) {
  return IsLoopback(address) || InterfaceAt(address).has_value();
}

bool IsOnOwnSubnet(const std::string& address) {
  const auto bits = [](const std::string& text) { return SocketAddressOf({text}).sin_addr.s_addr; };
  return std::ranges::any_of(ListInterfaces(), [&](const Interface& own) {
    return ((bits(own.address) ^ bits(address)) & bits(own.netmask)) == 0;
  });
}

std::vector<Interface> ListInterfaces() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) Fail("cannot list the network interfaces: ", std::strerror(errno));
  std::vector<Interface> all;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const std::string address = AddressOf(entry->ifa_addr);
    if ((entry->ifa_flags & IFF_UP) == 0 || address.empty() || IsLoopback(address)) continue;
    all.push_back({entry->ifa_name, address, AddressOf(entry->ifa_netmask)});
  }
  freeifaddrs(list);
  const std::string main = DefaultRouteInterface();
  std::stable_partition(all.begin(), all.end(), [&](const auto& one) { return one.name == main; });
  return all;
}

std::optional<Interface> FindInterface(const std::string& wanted) {
  if (wanted.empty()) return std::nullopt;
  for (const Interface& interface : ListInterfaces()) {
    if (interface.name == wanted) return interface;
  }
  const bool is_interface = if_nametoindex(wanted.c_str()) != 0;
  const std::vector<std::string> found = is_interface ? std::vector<std::string>() : LookUp(wanted);
  for (const std::string& address : found) {
    if (std::optional<Interface> interface = InterfaceAt(address)) return interface;
  }
  if (!found.empty() && HidesBehindLoopback(wanted, found[0])) return std::nullopt;
  Fail("the interface '", wanted, "' (SHOAL_INTERFACE, DMLC_NODE_HOST or DMLC_INTERFACE) is none ",
       "that other hosts can reach; this host has ", DescribeInterfaces());
}

std::vector<std::string> LookUp(const std::string& host) {
  const addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &list) != 0) return {};
  std::vector<std::string> found;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    found.push_back(AddressOf(entry->ai_addr));
  }
  freeaddrinfo(list);
  return found;
}

std::string AddressOf(const sockaddr* address) {
  if (address == nullptr || address->sa_family != AF_INET) return "";
  std::array<char, INET_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, text.data(),
                   text.size());
}

sockaddr_in SocketAddressOf(const Endpoint& endpoint) {
  sockaddr_in address{.sin_family = AF_INET,
                      .sin_port = htons(static_cast<uint16_t>(endpoint.port))};
  Require(inet_pton(AF_INET, endpoint.host.c_str(), &address.sin_addr) == 1, "'", endpoint.host,
          "' is not an IPv4 address");
  return address;
}

// Connecting a datagram socket only consults the routing table.
Interface InterfaceThatReaches(const Endpoint& root) {
  sockaddr_in address = SocketAddressOf(root);
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const bool routed = connect(fd, generic, size) == 0 && getsockname(fd, generic, &size) == 0;
  const int cause = errno;
  close(fd);
  Require(routed, "no interface reaches the scheduler at ", root, ": ", std::strerror(cause),
          "; this host has ", DescribeInterfaces());
  return InterfaceAt(AddressOf(generic)).value_or(Interface{"lo", AddressOf(generic)});
}

std::string LookUpRoot(const std::string& host) {
  const std::vector<std::string> found = LookUp(host);
  Require(!found.empty(), "cannot find the IPv4 address of '", host, "' (DMLC_PS_ROOT_URI)");
  const auto outer = std::ranges::find_if_not(found, IsLoopback);
  const std::string& address = outer != found.end() ? *outer : found[0];
  Require(address != "0.0.0.0", "DMLC_PS_ROOT_URI is '", host,
          "'; expected the name or address of the scheduler's host");
  return address;
}

std::string PeerAddress(int fd) {
  sockaddr_in address{};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  return getpeername(fd, generic, &size) == 0 ? AddressOf(generic) : "";
}

OpenPort OpenFreePort(const std::string& address) {
  sockaddr_in bound = SocketAddressOf({.host = address});
  auto* const generic = reinterpret_cast<sockaddr*>(&bound);
  socklen_t size = sizeof(bound);
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (bind(fd, generic, size) != 0 || listen(fd, SOMAXCONN) != 0 ||
      getsockname(fd, generic, &size) != 0) {
    const int cause = errno;
    close(fd);
    Fail("cannot listen on ", address, ": ", std::strerror(cause));
  }
  return {fd, ntohs(bound.sin_port)};
}

void PrepareListener(int fd, int port, bool only_loopback) {
  int listening = 0;
  socklen_t flag_size = sizeof(listening);
  sockaddr_in address{};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t address_size = sizeof(address);
  const bool fits = getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &flag_size) == 0 &&
                    getsockname(fd, generic, &address_size) == 0 && listening != 0 &&
                    address.sin_family == AF_INET && ntohs(address.sin_port) == port &&
                    (!only_loopback || IsLoopback(AddressOf(generic)));
  Require(fits, "SHOAL_LISTEN_FD is ", fd, "; expected a TCP socket that listens on ",
          only_loopback ? "loopback " : "", "port ", port);
  fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
  fcntl(fd, F_SETFD, FD_CLOEXEC);
}

}  // namespace shoal::protocol
