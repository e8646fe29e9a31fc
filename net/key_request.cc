#include "net/key_request.h"

#include <sodium.h>

#include <shoal/engine/error.h>

namespace shoal {
namespace {

const uint8_t* In(std::string_view text) { return reinterpret_cast<const uint8_t*>(text.data()); }
uint8_t* Out(std::string& text) { return reinterpret_cast<uint8_t*>(text.data()); }

}  // namespace

KeyRequest::KeyRequest() {
  crypto_box_seed_keypair(open_.data(), secret_.data(),
                          JobKey::Generate().Derive("request").data());
}

std::string KeyRequest::Answer(std::string_view request, const JobKey& key) {
  const std::string text = key.Text();
  std::string answer(text.size() + crypto_box_SEALBYTES, '\0');
  Require(request.size() == kBytes &&
              crypto_box_seal(Out(answer), In(text), text.size(), In(request)) == 0,
          "a request for the job's key is malformed");
  return answer;
}

std::optional<JobKey> KeyRequest::Open(std::string_view answer) const {
  std::string text(kAnswerBytes - crypto_box_SEALBYTES, '\0');
  if (answer.size() != kAnswerBytes || crypto_box_seal_open(Out(text), In(answer), answer.size(),
                                                            open_.data(), secret_.data()) != 0) {
    return std::nullopt;
  }
  return JobKey::Parse(text);
}

}  // namespace shoal
