#include "launch/root.h"

#include <algorithm>

#include "net/variables.h"

namespace shoal::launch {
namespace {

using Agents = std::vector<AgentHandle*>;

// Its first two numbers.
std::string NetworkOf(const std::string& address) {
  return address.substr(0, address.find('.', address.find('.') + 1));
}

// How many hosts have an address close to this one, less those that have the very same, as each
// has on a bridge for its containers.
int CountNeighbours(const std::string& address, const Agents& agents) {
  int count = 0;
  for (const AgentHandle* agent : agents) {
    if (ShareMachine(*agent, *agents.front())) continue;
    for (const wire::Interface& other : agent->hello().interfaces()) {
      if (NetworkOf(other.address()) != NetworkOf(address)) continue;
      count += other.address() == address ? -1 : 1;
    }
  }
  return count;
}

// The likeliest come first, since each that leads nowhere costs a timeout.
Words ListCandidates(const Agents& agents) {
  const AgentHandle& first = *agents.front();
  if (std::ranges::all_of(agents, [&](auto* agent) { return ShareMachine(*agent, first); })) {
    return {"127.0.0.1"};
  }
  Words addresses = UsableAddresses(first);
  std::ranges::stable_sort(addresses, std::greater(), [&](const std::string& address) {
    return CountNeighbours(address, agents);
  });
  return addresses;
}

}  // namespace

bool ShareMachine(const AgentHandle& first, const AgentHandle& second) {
  const auto address = &wire::Interface::address;
  return first.hello().hostname() == second.hello().hostname() &&
         std::ranges::equal(first.hello().interfaces(), second.hello().interfaces(), {}, address,
                            address);
}

std::string ChosenInterface() {
  return ReadVariable("SHOAL_INTERFACE").value_or(ReadVariable("DMLC_INTERFACE").value_or(""));
}

Words UsableAddresses(const AgentHandle& agent) {
  const std::string wanted = ChosenInterface();
  Words usable;
  Words all;
  for (const wire::Interface& interface : agent.hello().interfaces()) {
    all.push_back(StrCat(interface.name(), " (", interface.address(), ")"));
    if (wanted.empty() || wanted == interface.name() || wanted == interface.address()) {
      usable.push_back(interface.address());
    }
  }
  Require(!all.empty(), agent.name(), " has no IPv4 address but loopback; bring up its network");
  Require(!usable.empty(), agent.name(), " has no interface '", wanted, "'; it has ",
          ListNames(all), ", so give another --interface");
  return usable;
}

Port Port::Open(AgentHandle& agent, const std::string& address, int number) {
  wire::Order order;
  order.mutable_listen()->set_address(address);
  order.mutable_listen()->set_port(number);
  agent.Send(order);
  Port port{address, agent.AwaitReport().listening()};
  Require(port.socket.error().empty(), agent.name(), " ", port.socket.error());
  return port;
}

void Port::CallFrom(AgentHandle& agent, uint32_t id, bool measures) const {
  wire::Order order;
  wire::Dial& dial = *order.mutable_dial();
  dial.set_id(id);
  dial.set_address(address);
  *dial.mutable_target() = socket;
  dial.set_measures(measures);
  agent.Send(order);
}

Root Root::Open(const Agents& agents, int port_number) {
  Words complaints;
  for (const std::string& address : ListCandidates(agents)) {
    Root root{Port::Open(*agents.front(), address, port_number)};
    for (AgentHandle* agent : agents) root.port.CallFrom(*agent, /*id=*/0);
    Words unreached;
    std::string error;
    for (AgentHandle* agent : agents) {
      const wire::Dialed result = agent->AwaitReport().dialed();
      root.addresses.push_back(result.own_address());
      if (result.error().empty()) continue;
      unreached.push_back(agent->name());
      error = result.error();
    }
    if (unreached.empty()) return root;
    complaints.push_back(StrCat("at ", address, ":", root.port.socket.port(), " from ",
                                ListNames(unreached), " (", error, ")"));
  }
  Fail(agents.front()->name(), ", where the scheduler runs, cannot be reached ",
       ListNames(complaints), "; let the hosts connect to each other on any TCP port");
}

}  // namespace shoal::launch
