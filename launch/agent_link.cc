#include "launch/agent_link.h"

#include <sodium.h>

#include "engine/text.h"

namespace shoal::launch {
namespace {

constexpr std::string_view kFamily = "shoal-agent-";
constexpr std::string_view kPrefix = "shoal-agent-1:";
constexpr int kBase64 = sodium_base64_VARIANT_ORIGINAL;

unsigned char* Bytes(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

const unsigned char* Bytes(const std::string& text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

void StartSodium() { Require(sodium_init() >= 0, "libsodium cannot start"); }

}  // namespace

std::string EncodeLine(const google::protobuf::MessageLite& message) {
  const std::string bytes = message.SerializeAsString();
  std::string text(sodium_base64_encoded_len(bytes.size(), kBase64), '\0');
  sodium_bin2base64(text.data(), text.size(), Bytes(bytes), bytes.size(), kBase64);
  text.back() = '\n';
  return text.insert(0, kPrefix);
}

bool DecodeLine(std::string_view line, google::protobuf::MessageLite& message) {
  if (!line.starts_with(kFamily)) return false;
  Require(line.starts_with(kPrefix), "it has another version of Shoal; install the same on all");
  line = Trim(line.substr(kPrefix.size()));
  std::string bytes(line.size(), '\0');
  size_t size = 0;
  Require(sodium_base642bin(Bytes(bytes), bytes.size(), line.data(), line.size(),
                            /*ignore=*/nullptr, &size, /*b64_end=*/nullptr, kBase64) == 0 &&
              message.ParseFromArray(bytes.data(), static_cast<int>(size)),
          "a message between the launcher and its agent came damaged");
  return true;
}

SealOpener::SealOpener() {
  StartSodium();
  crypto_box_keypair(public_key_.data(), secret_key_.data());
}

wire::Start SealOpener::Open(const std::string& sealed) const {
  std::string bytes(sealed.size(), '\0');
  wire::Start start;
  Require(crypto_box_seal_open(Bytes(bytes), Bytes(sealed), sealed.size(), public_key_.data(),
                               secret_key_.data()) == 0 &&
              start.ParseFromArray(bytes.data(),
                                   static_cast<int>(sealed.size() - crypto_box_SEALBYTES)),
          "the launcher's order to start came damaged");
  return start;
}

std::string Seal(const wire::Start& start, const std::string& public_key) {
  StartSodium();
  const std::string bytes = start.SerializeAsString();
  std::string sealed(bytes.size() + crypto_box_SEALBYTES, '\0');
  Require(public_key.size() == crypto_box_PUBLICKEYBYTES &&
              crypto_box_seal(Bytes(sealed), Bytes(bytes), bytes.size(), Bytes(public_key)) == 0,
          "an agent's public key came damaged");
  return sealed;
}

bool Pulse::Beat() {
  const Clock::time_point now = Clock::now();
  if (now < next_beat_) return false;
  next_beat_ = now + interval_;
  ++unanswered_;
  return true;
}

}  // namespace shoal::launch
