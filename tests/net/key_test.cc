#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "net/job_key.h"
#include "net/key_request.h"
#include "support/expect.h"
#include "support/scratch.h"

namespace shoal {
namespace {

using test::FailsWith;
using testing::HasSubstr;
using testing::Not;

class KeyFile : public testing::Test {
 protected:
  auto Reading(const std::string& text, mode_t mode = 0600) const {
    const std::string path = folder_.Write("key", text);
    chmod(path.c_str(), mode);
    return [path] { return JobKey::Read(path).Text(); };
  }

  test::ScratchFolder folder_;
  std::string text_ = JobKey::Generate().Text();
};

TEST(JobKey, DerivesKeyedBlake2bOfThePurpose) {
  // Python: hashlib.blake2b(b"caller", key=b"\x11" * 32, digest_size=32).digest()[:4]
  const JobKey::Bytes secret =
      JobKey::Parse("shoal-key-1:" + std::string(64, '1')).Derive("caller");
  EXPECT_THAT(std::vector(secret.begin(), secret.begin() + 4),
              testing::ElementsAre(186, 65, 246, 101));
  EXPECT_NE(JobKey::Generate().Text(), JobKey::Generate().Text());
}

TEST(KeyRequest, OnlyTheOneWhoAskedOpensTheAnswer) {
  const JobKey key = JobKey::Generate();
  const KeyRequest request;
  const std::string answer = KeyRequest::Answer(request.bytes(), key);
  EXPECT_EQ(request.Open(answer).value().Text(), key.Text());
  EXPECT_THAT(answer, Not(HasSubstr(key.Text().substr(12, 16))));
  EXPECT_FALSE(KeyRequest().Open(answer));
  EXPECT_FALSE(request.Open(answer.substr(1)));
  EXPECT_THAT([&] { KeyRequest::Answer("short", key); }, FailsWith("malformed"));
}

TEST_F(KeyFile, MayEndItsLineInAnyWay) {
  for (const char* end : {"", "\n", "\r\n"}) EXPECT_EQ(Reading(text_ + end)(), text_);
}

TEST_F(KeyFile, MayBeAMemfdAndBeReadTwice) {
  const int fd = memfd_create("key", MFD_CLOEXEC);
  ASSERT_EQ(write(fd, text_.data(), text_.size()), text_.size());
  EXPECT_EQ(JobKey::Read(StrCat("/proc/self/fd/", fd)).Text(), text_);
  EXPECT_EQ(JobKey::Read(StrCat("/dev/fd/", fd)).Text(), text_);
  close(fd);
}

TEST_F(KeyFile, IsRefusedWithTheCauseAndWithoutItsDigits) {
  const auto refused = [&](const char* cause) {
    return testing::ThrowsMessage<Error>(testing::AllOf(HasSubstr(cause), HasSubstr("shoal keygen"),
                                                        HasSubstr(folder_ / "key"),
                                                        Not(HasSubstr(text_.substr(12, 16)))));
  };
  EXPECT_THAT(Reading(""), refused("empty"));
  EXPECT_THAT(Reading(text_.substr(0, 5)), refused("cut off"));
  EXPECT_THAT(Reading(text_.substr(0, 52) + "\n"), refused("cut off after 40 of its 64"));
  EXPECT_THAT(Reading(text_ + "\n" + text_), refused("more text"));
  EXPECT_THAT(Reading(text_.substr(0, 75) + "g"), refused("hexadecimal"));
  EXPECT_THAT(Reading(text_.substr(12)), refused("does not begin"));
  EXPECT_THAT(Reading("shoal-key-2:" + text_.substr(12)), refused("another version"));
  EXPECT_THAT(Reading(text_ + std::string(5000, '\n')), refused("too long"));
  EXPECT_THAT(Reading(text_, 0604), refused("chmod 600"));
  EXPECT_THAT(Reading(text_, 0640), refused("chmod 600"));
  EXPECT_THAT([&] { JobKey::Read(text_); },
              testing::ThrowsMessage<Error>(Not(HasSubstr(text_.substr(12, 16)))));
}

TEST_F(KeyFile, MustBeARegularFile) {
  ASSERT_EQ(mkfifo((folder_ / "pipe").c_str(), 0600), 0);
  EXPECT_THAT([&] { JobKey::Read(folder_ / "pipe"); }, FailsWith("not a regular file"));
  EXPECT_THAT([&] { JobKey::Read(folder_ / "none"); }, FailsWith("No such file"));
}

}  // namespace
}  // namespace shoal
