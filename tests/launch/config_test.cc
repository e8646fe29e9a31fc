// --config, --help and --version.
#include <gmock/gmock.h>

#include "launch/command_line.h"
#include "support/expect.h"
#include "support/jobs.h"

namespace shoal::test {
namespace {

using launch::ParseCommandLine;
using testing::ElementsAre;
using testing::HasSubstr;

class Config : public InScratchFolder {
 protected:
  TrainOptions Train(const std::string& text, const std::string& flags = "") const {
    folder().Write("job.toml", text);
    return std::get<TrainOptions>(ParseCommandLine(Split("train --config job.toml" + flags)));
  }
  auto Reading(const std::string& text) const {
    return [this, text] { Train(text); };
  }
};

TEST_F(Config, GivesTheBitsOfTheSameFlags) {
  folder().Write("job.toml", R"(
[launch]
num-workers = 2
num-servers = 1

[train]
network = "mlp"
dataset = "synthetic"
max-steps = 3
lr = 0.02  # Not the default.
)");
  Succeed(Shoal("launch --config job.toml --") + Shoal("train --config job.toml --model-prefix a"));
  Succeed(Job(2, 1,
              "train --network mlp --dataset synthetic --max-steps 3 --lr 0.02 --model-prefix b"));
  EXPECT_EQ(LargestDifference("a-0001.params", "b-0001.params"), 0);
}

TEST_F(Config, TheCommandLineWins) {
  const TrainOptions options = Train("network = mlp\nbatch-size = 7\n", " --batch-size 9");
  EXPECT_EQ(options.network, "mlp");
  EXPECT_EQ(options.batch_size, 9);
}

TEST_F(Config, IsReadAsPeopleTypeIt) {
  for (const char* text :
       {"batch-size = 7\nlogdir = \"my runs,1\"\nrecompute = true\n",
        "\xEF\xBB\xBF# Mine\r\n\r\n[Train]\r\nBatch_Size=7\r\nLOGDIR=my runs,1\r\nrecompute=True",
        "; Mine\n  --batch-size = 7  \n\tlogdir\t=\t'my runs,1'\nrecompute\n[pack]\nresize = "
        "3\n"}) {
    SCOPED_TRACE(text);
    const TrainOptions options = Train(text);
    EXPECT_EQ(options.batch_size, 7);
    EXPECT_EQ(options.logdir, "my runs,1");
    EXPECT_TRUE(options.recompute);
  }
}

TEST_F(Config, KeywordsHaveNoLetterCase) {
  EXPECT_EQ(Train("# Old line ends\rnetwork = LeNet\r").network, "lenet");
}

TEST_F(Config, AListRepeatsAFlag) {
  folder().Write("job.toml", "n = 1\nenv = [\"A=1\", \"B=2,3\"]\n");
  const auto options = ParseCommandLine(Split("launch --config job.toml --env C=4 -- true"));
  EXPECT_THAT(std::get<launch::LaunchOptions>(options).env, ElementsAre("A=1", "B=2,3", "C=4"));
}

TEST_F(Config, AMistakeIsNamed) {
  EXPECT_THAT(Reading("bach-size = 7"), FailsWith("job.toml", "'bach-size'", "batch-size"));
  EXPECT_THAT(Reading("[trian]\nlr = 1"), FailsWith("job.toml", "'trian'", "train"));
  EXPECT_THAT(Reading("lr: 0.1"), FailsWith("job.toml", "NAME = VALUE"));
  EXPECT_THAT(Reading("lr ="), FailsWith("job.toml", "'lr'"));
  EXPECT_THAT(Reading("logdir"), FailsWith("job.toml", "'logdir' no value"));
  EXPECT_THAT(Reading("logdir = ~/runs"), FailsWith("job.toml", "from ~"));
  EXPECT_THAT(Reading("[train] # Mine"), FailsWith("job.toml", "stands alone"));
  EXPECT_THAT(Reading("freeze = [\n\"a\"]"), FailsWith("job.toml", "does not end on its line"));
  EXPECT_THAT(Reading("lr = 0,1"), FailsWith("--lr", "0,1"));
  EXPECT_THAT(Reading("logdir = \"runs"), FailsWith("job.toml", "closing quote"));
  EXPECT_THAT(Reading(std::string("l\0r\0", 4)), FailsWith("job.toml", "UTF-16"));
  EXPECT_THAT(Reading(std::string(2 << 20, '\n')), FailsWith("job.toml", "over 1"));
  ExpectFailure(RunToEnd(Shoal("train --config absent.toml")), 2, {"absent.toml", "No such file"});
}

TEST(Help, EveryCommandHasAnExampleThatParses) {
  for (const std::string& name :
       Split("train predict inspect pack convert launch status doctor keygen serve")) {
    const std::string help = std::get<launch::Answer>(ParseCommandLine({name, "--help"})).text;
    const std::string title = "Example:\n  shoal ";
    ASSERT_THAT(help, HasSubstr(title + name));
    const std::string example = Lines(help.substr(help.find(title) + title.size())).front();
    EXPECT_NO_THROW(ParseCommandLine(Split(example))) << example;
  }
  unsetenv("SHOAL_INTERFACE");  // The example of serve sets it.
}

TEST(Help, TheVersionListsWhatWasBuiltIn) {
  EXPECT_THAT(Succeed(Shoal("--version")),
              testing::AllOf(testing::ContainsRegex("oneDNN [0-9]"), HasSubstr("GPU"),
                             testing::ContainsRegex("ZeroMQ [0-9]")));
}

}  // namespace
}  // namespace shoal::test
