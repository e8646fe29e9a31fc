#include "net/credentials.h"

#include <sodium.h>
#include <zmq.h>

#include <shoal/engine/error.h>

#include "net/address.h"

namespace shoal::protocol {
namespace {

// ZMQ_ZAP_ENFORCE_DOMAIN, which every libzmq 4.3 obeys but zmq.h shows only among its drafts.
// Without it, CURVE admits everyone whenever no ZAP handler is bound.
constexpr int kZapEnforceDomain = 93;

// The frames of a ZAP request.
enum { kVersion, kRequestId, kDomain, kAddress, kRoutingId, kMechanism, kName, kPassword };

std::span<const std::byte> BytesOf(const auto& items) { return std::as_bytes(std::span(items)); }

std::string TextOf(const Payload& frame) {
  return {reinterpret_cast<const char*>(frame.bytes.data()), frame.bytes.size()};
}

bool Matches(const Payload& frame, const JobKey::Bytes& expected) {
  return frame.bytes.size() == expected.size() &&
         sodium_memcmp(frame.bytes.data(), expected.data(), expected.size()) == 0;
}

}  // namespace

Credentials::Credentials(const JobKey& key, bool trusted_network)
    : key_(key),
      trusted_network_(trusted_network),
      listener_(DerivePair("listener")),
      caller_(CallerPair(trusted_network)) {}

Credentials::KeyPair Credentials::DerivePair(std::string_view purpose) const {
  KeyPair pair;
  crypto_box_seed_keypair(pair.open.data(), pair.secret.data(), key_.Derive(purpose).data());
  return pair;
}

// The scheduler so learns of a setting that differs, before it would stall a data connection.
Credentials::KeyPair Credentials::CallerPair(bool trusted_network) const {
  return DerivePair(trusted_network ? "caller on a trusted network" : "caller");
}

// Whoever takes the port of a process that has died is then told a password that opens nothing.
JobKey::Bytes Credentials::PasswordOf(const std::string& listener) const {
  return key_.Derive("password of " + listener);
}

void Credentials::Guard(Socket& listener, bool encrypted) const {
  listener.SetBytes(ZMQ_ZAP_DOMAIN, BytesOf(std::string_view("shoal")));
  listener.Set(kZapEnforceDomain, 1);
  listener.Set(encrypted ? ZMQ_CURVE_SERVER : ZMQ_PLAIN_SERVER, 1);
  if (encrypted) listener.SetBytes(ZMQ_CURVE_SECRETKEY, BytesOf(listener_.secret));
}

void Credentials::Present(Socket& caller, bool encrypted, const Endpoint& listener) const {
  if (encrypted) {
    caller.SetBytes(ZMQ_CURVE_SERVERKEY, BytesOf(listener_.open));
    caller.SetBytes(ZMQ_CURVE_PUBLICKEY, BytesOf(caller_.open));
    caller.SetBytes(ZMQ_CURVE_SECRETKEY, BytesOf(caller_.secret));
  } else {
    caller.SetBytes(ZMQ_PLAIN_USERNAME, BytesOf(StrCat(listener)));
    caller.SetBytes(ZMQ_PLAIN_PASSWORD, BytesOf(PasswordOf(StrCat(listener))));
  }
}

void Credentials::AcceptPasswordOf(const Endpoint& listener) {
  const std::lock_guard lock(mutex_);
  listeners_.insert(StrCat(listener));
}

bool Credentials::IsOurPassword(const std::string& listener, const Payload& password) {
  const std::lock_guard lock(mutex_);
  return listeners_.contains(listener) && Matches(password, PasswordOf(listener));
}

std::vector<Payload> Credentials::Judge(const std::vector<Payload>& request, RejectionLog& log) {
  const std::string address = TextOf(request.at(kAddress));
  const auto reply = [&](int status, const std::string& complaint = "") {
    if (status != kAdmitted) log.Add(StrCat(address, " ", complaint));
    const Payload code = Payload::CopyOf(BytesOf(std::to_string(status)));
    return std::vector<Payload>{request[kVersion], request[kRequestId], code, {}, {}, {}};
  };
  const std::string mechanism = TextOf(request.at(kMechanism));
  if (mechanism == "CURVE") {
    if (Matches(request.at(kName), caller_.open)) return reply(kAdmitted);
    if (Matches(request[kName], CallerPair(!trusted_network_).open)) {
      return reply(kRefusedForTrust, "differs from this process in SHOAL_TRUSTED_NETWORK");
    }
  } else if (mechanism == "PLAIN" &&
             IsOurPassword(TextOf(request.at(kName)), request.at(kPassword))) {
    if (trusted_network_ || IsOwnAddress(address)) return reply(kAdmitted);
    return reply(kRefusedForTrust, "is another host, and does not encrypt");
  }
  return reply(kRefused, "has another key than this job's");
}

}  // namespace shoal::protocol
