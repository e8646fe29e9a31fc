#pragma once

#include <string>
#include <vector>

#include "launch/fleet.h"

namespace shoal::launch {

// Whether two agents run on one machine, whatever the hostfile calls it.
bool ShareMachine(const AgentHandle& first, const AgentHandle& second);

// The one for all hosts, or empty. DMLC_NODE_HOST is not, since it speaks of this machine alone.
std::string ChosenInterface();
// The host's addresses that this choice allows. Throws, naming its interfaces, if none does.
Words UsableAddresses(const AgentHandle& agent);

// A socket that an agent listens on.
struct Port {
  // Throws, naming the host. `number` 0 takes a free one.
  static Port Open(AgentHandle& agent, const std::string& address, int number);

  // Has the agent call this port. Its report is a Dialed with this id.
  void CallFrom(AgentHandle& agent, uint32_t id, bool measures = false) const;

  std::string address;
  wire::Listening socket;
};

// Where a job's scheduler listens.
struct Root {
  // Opens a port on the first agent's host that all others have been seen to reach: on loopback if
  // they share a machine. Throws, naming those that cannot.
  static Root Open(const std::vector<AgentHandle*>& agents, int port_number);

  Port port;
  Words addresses;  // By agent, the one from which it reaches the port.
};

}  // namespace shoal::launch
