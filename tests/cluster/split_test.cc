// Models that are split over separate hosts.
#include <gmock/gmock.h>

#include "cluster/hosts.h"
#include "support/expect.h"
#include "support/sample_text.h"

namespace shoal::test {
namespace {

using testing::HasSubstr;
using TwoHosts = ClusterTest;

Words Launch(const Cluster& cluster) {
  return cluster.On(0) + Shoal(StrCat("launch -n 2 -s 0 -H ", Cluster::kHostfile, " --"));
}

TEST_F(TwoHosts, AnMxnetSymbolTrainsWithItsStagesApart) {
  const std::string symbol = SharedData("symbols/save_000800.json");
  if (!std::filesystem::exists(symbol)) GTEST_SKIP() << symbol << " is missing";
  const Cluster cluster({.hosts = 2, .ssh = true});
  const Words train =
      Shoal("train --dataset fashion-mnist --max-steps 20 --lr 0.01 --symbol") + Words{symbol};
  Succeed(train + Split("--batch-size 64 --model-prefix one"));
  EXPECT_THAT(
      Succeed(Launch(cluster) + train +
              Split("--batch-size 32 --model-prefix two --group2ctx stage1=0/cpu,stage2=1/cpu")),
      HasSubstr("tensors are encrypted"));
  EXPECT_LE(LargestDifference("one-0001.params", "two-0001.params"), 1e-5);
}

TEST_F(TwoHosts, AModelTooLargeForOneProcessTrainsOnBoth) {
  const Cluster cluster({.hosts = 2, .ssh = true});
  folder().Write("text.txt", SampleText(400));
  // With its gradients and AdamW's states, it takes 577 MiB.
  const Words train =
      Words{"sh", "-c", R"(ulimit -d 560000; OMP_NUM_THREADS=1 exec "$@")", "sh"} +
      Shoal(
          "train --network gpt --data-train text.txt --num-hidden 512 --num-layers 12 "
          "--seq-len 8 --batch-size 2 --max-steps 2 --model-prefix m");
  ExpectFailure(RunToEnd(train), 1, {"out of memory"});
  const Words mpirun =
      cluster.On(0) + Split("mpirun --allow-run-as-root --bind-to none -H host0,host1");
  for (const Words& start : {Launch(cluster), mpirun}) {
    std::filesystem::remove("m-0001.params");
    EXPECT_THAT(Succeed(start + train + Split("--group2ctx auto")),
                HasSubstr("1 replica of 2 workers"));
    EXPECT_GT(std::filesystem::file_size("m-0001.params"), 144 << 20);
  }
}

}  // namespace
}  // namespace shoal::test
