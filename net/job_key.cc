#include "net/job_key.h"

#include <sodium.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include <shoal/engine/error.h>

#include "engine/text.h"
#include "net/variables.h"

namespace shoal {
namespace {

constexpr std::string_view kFamily = "shoal-key-";
constexpr std::string_view kPrefix = "shoal-key-1:";
constexpr size_t kDigits = 2 * sizeof(JobKey::Bytes);
constexpr size_t kMaxFileBytes = 1024;

std::string ReadPrivateFile(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) Fail(std::strerror(errno));
  Require(S_ISREG(status.st_mode), "it is not a regular file");
  // A memfd has every permission, but no name by which another user could open it.
  Require(status.st_nlink == 0 || (status.st_mode & (S_IRWXG | S_IRWXO)) == 0,
          "other users have access to it, which 'chmod 600' ends");
  std::ifstream file(path);
  if (!file) Fail(std::strerror(errno));
  std::string text(kMaxFileBytes + 1, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  Require(text.size() <= kMaxFileBytes, "it is too long to be a key");
  return text;
}

}  // namespace

JobKey::JobKey() { Require(sodium_init() >= 0, "libsodium cannot start"); }

JobKey JobKey::Generate() {
  JobKey key;
  randombytes_buf(key.bytes_.data(), key.bytes_.size());
  return key;
}

JobKey JobKey::Parse(std::string_view text) {
  text = Trim(text);
  Require(!text.empty(), "the key is empty");
  Require(!kPrefix.starts_with(text), "the key is cut off");
  Require(text.starts_with(kFamily), "the key does not begin with '", kPrefix, "'");
  Require(text.starts_with(kPrefix), "the key is for another version of Shoal; expected '", kPrefix,
          "'");
  text.remove_prefix(kPrefix.size());
  Require(text.size() >= kDigits, "the key is cut off after ", text.size(), " of its ", kDigits,
          " digits");
  Require(text.size() == kDigits, "there is more text after the key");
  JobKey key;
  Require(sodium_hex2bin(key.bytes_.data(), key.bytes_.size(), text.data(), text.size(),
                         /*ignore=*/nullptr, /*bin_len=*/nullptr, /*hex_end=*/nullptr) == 0,
          "the key has a character that is not a hexadecimal digit");
  return key;
}

JobKey JobKey::Read(const std::string& path) {
  // A key given in place of its file's name must not reach a log.
  Require(path.find(kPrefix) == std::string::npos,
          "SHOAL_KEY_FILE holds a key; expected the name of a file that holds it");
  try {
    return Parse(ReadPrivateFile(path));
  } catch (const Error& error) {
    Fail("cannot use the key file '", path, "' (SHOAL_KEY_FILE): ", error.what(),
         "; 'shoal keygen FILE' makes a new one");
  }
}

std::optional<JobKey> JobKey::FromEnvironment() {
  const std::optional<std::string> path = ReadVariable("SHOAL_KEY_FILE");
  return path ? std::optional(Read(*path)) : std::nullopt;
}

std::string JobKey::Text() const {
  std::array<char, kDigits + 1> digits{};
  return StrCat(kPrefix,
                sodium_bin2hex(digits.data(), digits.size(), bytes_.data(), bytes_.size()));
}

JobKey::Bytes JobKey::Derive(std::string_view purpose) const {
  Bytes secret{};
  crypto_generichash(secret.data(), secret.size(), reinterpret_cast<const uint8_t*>(purpose.data()),
                     purpose.size(), bytes_.data(), bytes_.size());
  return secret;
}

}  // namespace shoal
