#include "launch/hostfile.h"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>
#include <utility>

#include <shoal/engine/error.h>

#include "data/text_encoding.h"
#include "engine/text.h"
#include "net/job.h"

namespace shoal::launch {
namespace {

constexpr size_t kMaxFileBytes = 1 << 20;
constexpr size_t kMaxNameBytes = 253;
constexpr int kMaxPort = 65535;

// No program takes such a name for an option, and no shell for more than a word.
bool IsPlainName(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.';
  };
  return !name.empty() && name.size() <= kMaxNameBytes && name.front() != '-' &&
         name.front() != '.' && std::ranges::all_of(name, is_plain);
}

int ParseCount(const char* what, const std::string& text, int most) {
  const int count = ParseNumber<int>(text).value_or(0);
  Require(1 <= count && count <= most, what, " is '", text, "'; expected a whole number from 1 to ",
          most);
  return count;
}

Host ParseHost(const std::string& word) {
  Host host{.name = word};
  const size_t at = word.find('@');
  if (at != std::string::npos) host = {.name = word.substr(at + 1), .user = word.substr(0, at)};
  const size_t colon = host.name.find(':');
  Require(IsPlainName(host.name.substr(0, colon)) && colon == host.name.rfind(':') &&
              (at == std::string::npos || IsPlainName(host.user)),
          "'", word, "' is not a host; expected a name or an IPv4 address, of letters, digits, ",
          "'.', '_' and '-', and one on each line");
  if (colon != std::string::npos) {
    host.port = ParseCount("the ssh port", host.name.substr(colon + 1), kMaxPort);
    host.name.resize(colon);
  }
  return host;
}

Host ParseLine(std::string_view line) {
  std::string spaced;  // Open MPI allows space around the sign.
  for (const char c : line) spaced += c == '=' ? " = " : std::string(1, c);
  std::istringstream words(spaced);
  std::string word;
  words >> word;
  Host host = ParseHost(word);
  bool has_slots = false;
  while (words >> word) {
    const std::string setting = ToLower(word);
    std::string sign;
    std::string value;
    words >> sign >> value;
    const bool is_slots = setting == "slots" && !std::exchange(has_slots, true);
    Require(sign == "=" && (is_slots || setting == "max_slots" || setting == "max-slots"),
            "did not expect '", word, "' after '", host.label(),
            "'; a line has one host, and may have one slots=N");
    const int count = ParseCount(setting.c_str(), value, kMaxWorkers);
    if (is_slots) host.slots = count;
  }
  return host;
}

// By line, the host's index in DistinctHosts.
std::vector<size_t> IndexHosts(const std::vector<Host>& lines) {
  std::map<std::string, size_t> known;
  std::vector<size_t> indices;
  indices.reserve(lines.size());
  for (const Host& line : lines) {
    indices.push_back(known.emplace(line.label(), known.size()).first->second);
  }
  return indices;
}

}  // namespace

std::string Host::label() const {
  return StrCat(user, user.empty() ? "" : "@", name, port == 0 ? "" : StrCat(":", port));
}

std::vector<Host> ReadHostfile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (!file.is_open() || file.bad()) {
    Fail("cannot read the hostfile '", path, "': ", std::strerror(errno));
  }
  Require(text.size() <= kMaxFileBytes, "the hostfile '", path, "' is larger than ",
          FormatBytes(kMaxFileBytes));
  return ParseHostfile(text, StrCat("the hostfile '", path, "'"));
}

std::vector<Host> ParseHostfile(std::string_view text, const std::string& source) {
  text = WithoutByteOrderMark(text);
  Require(text.find('\0') == std::string_view::npos, source,
          " is not plain text; if it is UTF-16, save it as UTF-8");
  std::vector<Host> hosts;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view whole = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(whole.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
    const std::string_view line = Trim(whole.substr(0, whole.find('#')));
    try {
      if (!line.empty()) hosts.push_back(ParseLine(line));
    } catch (const Error& error) {
      Fail(source, ", line ", number, ": ", error.what());
    }
  }
  Require(!hosts.empty(), source, " names no host");
  return hosts;
}

std::vector<Host> DistinctHosts(const std::vector<Host>& lines) {
  const std::vector<size_t> indices = IndexHosts(lines);
  std::vector<Host> hosts;
  for (size_t line = 0; line < lines.size(); ++line) {
    if (indices[line] == hosts.size()) {
      hosts.push_back(lines[line]);
    } else {
      int& slots = hosts[indices[line]].slots;
      slots = std::min(slots + lines[line].slots, kMaxWorkers);
    }
  }
  return hosts;
}

Placement Placement::Make(const std::vector<Host>& lines, int num_workers, int num_servers) {
  const std::vector<size_t> indices = IndexHosts(lines);
  Placement placement{.hosts = DistinctHosts(lines)};
  for (Host& host : placement.hosts) host.slots = 0;
  size_t used = 0;  // Hosts come into use in their order.
  for (size_t line = 0; std::ssize(placement.workers) < num_workers; ++line) {
    const size_t host = indices[line % lines.size()];
    const int count = std::min(lines[line % lines.size()].slots,
                               num_workers - static_cast<int>(placement.workers.size()));
    placement.workers.insert(placement.workers.end(), count, host);
    placement.hosts[host].slots += count;
    used = std::max(used, host + 1);
  }
  for (int rank = 0; rank < num_servers; ++rank) {
    placement.servers.push_back((used + rank) % placement.hosts.size());
  }
  placement.hosts.resize(std::min(placement.hosts.size(), used + num_servers));
  return placement;
}

}  // namespace shoal::launch
