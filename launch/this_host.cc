#include "launch/this_host.h"

#include <sched.h>
#include <sys/utsname.h>

#include <cstdlib>
#include <filesystem>

#include "agent.pb.h"
#include "engine/gpu.h"
#include "launch/ipv4.h"
#include "net/address.h"

namespace shoal::launch {

std::string Version() {
  // Volatile keeps it whole in the file, where `strings` finds it and a test changes it.
  static const char* const volatile kText = SHOAL_VERSION;
  return kText;
}

HostFacts HostFacts::OfThisHost() {
  cpu_set_t cores;
  Checked(sched_getaffinity(0, sizeof cores, &cores), "read the CPU affinity mask");
  const char* path = std::getenv("PATH");
  // Read once: if the file is replaced during a job, the link gains " (deleted)".
  static const std::filesystem::path kShoal = std::filesystem::read_symlink("/proc/self/exe");
  return {.shoal = kShoal,
          .path = path != nullptr ? path : "/usr/bin:/bin",
          .cores = CPU_COUNT(&cores)};
}

void DescribeThisHost(wire::Hello& hello) {
  hello.set_version(Version());
  utsname system{};
  uname(&system);
  hello.set_hostname(system.nodename);
  for (const protocol::Interface& interface : protocol::ListInterfaces()) {
    wire::Interface& sent = *hello.add_interfaces();
    sent.set_name(interface.name);
    sent.set_address(interface.address);
  }
  const HostFacts facts = HostFacts::OfThisHost();
  hello.set_shoal(facts.shoal);
  hello.set_path(facts.path);
  hello.set_cores(facts.cores);
  hello.set_memory_bytes(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

void DescribeGpus(wire::Hello& hello) {
  hello.set_gpus(gpu::DeviceCount());
  // Without the driver's device, having no GPU is no fault.
  if (hello.gpus() == 0 && !std::filesystem::exists("/dev/nvidiactl")) return;
  try {
    for (int device = 0; device < std::max(1, hello.gpus()); ++device) gpu::RequireDevice(device);
  } catch (const Error& error) {
    hello.set_gpu_error(error.what());
  }
}

Listener Listener::Open(const std::string& address, int port) {
  Fd fd(Checked(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket"));
  const int on = 1;
  // The connections of a job that has just ended do not make its port busy.
  setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const sockaddr_in place = protocol::SocketAddressOf({address, port});
  if (bind(fd.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) < 0 ||
      listen(fd.get(), SOMAXCONN) < 0) {
    Fail("cannot listen on port ", port, " of ", address, ": ", std::strerror(errno),
         "; choose another --port, or leave it out to get a free one");
  }
  const int taken = ntohs(OwnAddress(fd).sin_port);
  return {std::move(fd), taken};
}

}  // namespace shoal::launch
