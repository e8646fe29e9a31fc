// The summary that ends a run, with one part of the job made many times slower than the rest.
#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "launched.h"
#include "support/pictures.h"

namespace shoal::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;

using Blame = InScratchFolder;
using BlameOnHosts = Launched;

TEST_F(Blame, FallsOnASlowedWorker) {
  Process job(Job(2, 1,
                  "train --network lenet --dataset synthetic --lr 0.001 --batch-size 1024 "
                  "--max-steps 7 --untimed-steps 2 --disp-batches 1"));
  job.WaitFor("step 1");
  const Member slowed = job.Find("worker", 1);
  // It runs a sixth of the time, as on a crowded host.
  const std::jthread crowd([&slowed] {
    while (!slowed.EndsBy(launch::Clock::now() + 10ms)) {
      slowed.Signal(SIGSTOP);
      std::this_thread::sleep_for(50ms);
      slowed.Signal(SIGCONT);
    }
  });
  EXPECT_THAT(job.Finish().output,
              AllOf(HasSubstr("limited by worker 1"), HasSubstr("dist_async")));
}

TEST_F(BlameOnHosts, FallsOnAThrottledLink) {
  cluster().Shape(2, "100mbit");
  EXPECT_THAT(Succeed(Launch("-H hosts -n 2 -s 1") +
                      Shoal("train --network mlp --dataset synthetic --max-steps 12")),
              AllOf(HasSubstr("limited by the network"), HasSubstr("try --compression")));
}

TEST_F(Blame, FallsOnASlowReader) {
  const std::string large = PngOf(Picture::Waves(700, 700, 3, 0));
  for (int i = 0; i < 32; ++i)
    WriteNested(folder(), StrCat("large/", i % 2, "/", i, ".png"), large);
  EXPECT_THAT(Succeed(Job(2, 1,
                          "train --network mlp --data-train large --image-shape 3,8,8 --lr 0.001 "
                          "--batch-size 8 --max-steps 20 --data-nthreads 1")),
              AllOf(HasSubstr("limited by the input"), HasSubstr("try more --data-nthreads")));
}

TEST_F(Blame, FallsOnSnapshotsAtEveryStep) {
  EXPECT_THAT(Succeed(Shoal("train --network mlp --dataset synthetic --num-examples 64 "
                            "--batch-size 1 --optimizer adam "
                            "--max-steps 30 --snapshot-dir kept --snapshot-steps 1")),
              AllOf(HasSubstr("limited by snapshots"), HasSubstr("--snapshot-steps")));
}

TEST_F(Blame, FallsOnComputeOtherwise) {
  EXPECT_THAT(
      Succeed(Shoal("train --network lenet --dataset synthetic --batch-size 256 --max-steps 10")),
      HasSubstr("limited by compute"));
}

}  // namespace
}  // namespace shoal::test
