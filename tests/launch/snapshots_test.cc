// Snapshots that are resumed by other jobs, damaged, or in the way.
#include <cstring>

#include "support/recovery.h"
#include "worker/snapshot_file.h"

namespace shoal::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using SnapshotFiles = InScratchFolder;

constexpr const char* kMlp = "train --network mlp --dataset synthetic --snapshot-dir kept ";

TEST_F(SnapshotFiles, LoadOnOtherNumbersOfWorkersAndServers) {
  const std::string train = "train --network lenet --dataset fashion-mnist --lr 0.01 --max-steps ";
  Succeed(Job(2, 1, train + "10 --snapshot-dir kept"));
  for (const auto& [steps, tolerance] : {std::pair(11, 1e-5), std::pair(30, 1e-3)}) {
    Succeed(Job(2, 1, StrCat(train, steps, " --model-prefix calm --report calm.json")));
    const std::string copy = StrCat("copy", steps);
    std::filesystem::copy("kept", copy, std::filesystem::copy_options::recursive);
    const std::string output = Succeed(
        Job(4, 3,
            StrCat(train, steps, " --model-prefix more --report more.json --snapshot-dir ", copy)));
    EXPECT_THAT(output, AllOf(HasSubstr("snapshot of step 10"), HasSubstr("global batch of 128")));
    const float difference = LargestDifference("calm-0001.params", "more-0001.params");
    RecordProperty(copy, StrCat(difference));
    EXPECT_LE(difference, tolerance);
    EXPECT_THAT(ReadFile("more.json"), HasSubstr(StrCat("\"train_samples\": ", 128 * steps)));
  }
}

TEST_F(SnapshotFiles, PassBetweenEveryKindOfStore) {
  const std::string train =
      "train --network mlp --dataset synthetic --optimizer adam --lr 0.0001 --max-steps ";
  Succeed(Shoal(train + "10 --batch-size 128 --model-prefix calm"));
  const auto until = [&train](int step) { return StrCat(train, step, " --snapshot-dir kept "); };
  Succeed(Job(2, 2, until(2)));
  Succeed(Job(3, 0, until(4) + "--kv-store mpi"));
  Succeed(Job(2, 0, until(6) + "--group2ctx auto --replicas 1"));
  Succeed(Shoal(until(8) + "--kv-store dist_sync"));
  Succeed(Shoal(until(10) + "--model-prefix passed"));
  EXPECT_LE(LargestDifference("calm-0001.params", "passed-0001.params"), 1e-4);
}

TEST_F(SnapshotFiles, KeepWhatAutoHasPlanned) {
  const auto places = [](int steps) {
    Succeed(Job(2, 0, StrCat(kMlp, "--group2ctx auto --save-plan plan.json --max-steps ", steps)));
    return ReadFile("plan.json").substr(0, ReadFile("plan.json").find("predicted"));
  };
  places(1);
  // A plan that auto would not choose.
  const std::string manifest = ListSnapshots("kept").back() + "/manifest";
  SnapshotEntries entries = CheckSnapshotFile(manifest);
  const auto bytes = [](std::string_view text) {
    return protocol::Payload::CopyOf(std::as_bytes(std::span(text)));
  };
  entries.at("note:replica size") = bytes("2");
  for (auto& [name, value] : entries) {
    if (name.starts_with("note:place:")) value = bytes("1/cpu");
  }
  WriteSnapshotFile(manifest, entries);
  EXPECT_THAT(places(2), AllOf(HasSubstr("1/cpu"), testing::Not(HasSubstr("0/cpu"))));
}

TEST_F(SnapshotFiles, ADamagedOneGivesWayToTheOneBefore) {
  const std::string train = StatefulTraining(70) + "--snapshot-dir kept --snapshot-steps 63 ";
  Succeed(Job(2, 1, train + "--model-prefix calm"));
  const std::vector<std::function<void(const std::string&)>> damages = {
      [](const std::string& path) {
        std::fstream(path + "/part-00001").seekp(999).write("bit rot", 7);
      },
      [](const std::string& path) { std::filesystem::resize_file(path + "/part-00000", 5000); },
      [](const std::string& path) { std::filesystem::remove(path + "/part-00001"); },
      [](const std::string& path) { std::filesystem::resize_file(path + "/manifest", 0); }};
  for (const auto& damage : damages) {
    const std::string newest = ListSnapshots("kept").back();
    damage(newest);
    EXPECT_THAT(Succeed(Job(2, 1, train + "--model-prefix hit")),
                AllOf(HasSubstr(newest), HasSubstr("step 70 is damaged"),
                      HasSubstr("resumed from the snapshot of step 63")));
    EXPECT_TRUE(FinalWeights("calm") == FinalWeights("hit"));
  }
}

TEST_F(SnapshotFiles, OneThatCannotBeReadIsNotGivenUp) {
  const Words train = Shoal(StrCat(kMlp, "--max-steps 4 --snapshot-steps 2"));
  Succeed(train);
  const Words kept = ListSnapshots("kept");
  const std::string part = kept.back() + "/part-00000";
  std::filesystem::remove(part);
  std::filesystem::create_directory(part);  // Permissions would not hinder root.
  ExpectFailure(RunToEnd(train), 1, {"cannot read", part});
  EXPECT_EQ(ListSnapshots("kept"), kept);
}

// Were a push lost or repeated, or the count not scaled, a schedule would be out of its place.
TEST_F(SnapshotFiles, AsynchronousOnesCountEveryPushOnce) {
  const auto count_after = [](int workers, int steps) {
    Succeed(Job(workers, 2, StrCat(kMlp, "--kv-store dist_async --max-steps ", steps)));
    const SnapshotEntries part = CheckSnapshotFile(ListSnapshots("kept").back() + "/part-00000");
    int64_t count = 0;
    std::memcpy(&count, part.lower_bound("key:")->second.bytes.data(), sizeof count);
    return count;
  };
  EXPECT_EQ(count_after(3, 10), 30);
  EXPECT_EQ(count_after(3, 25), 75);
  EXPECT_EQ(count_after(2, 40), 80);
}

TEST_F(SnapshotFiles, AFullDiskIsReportedAndLeavesTheLastOneWhole) {
  if (RunToEnd(Split("unshare --mount true")).status != 0) GTEST_SKIP() << "mounting needs root";
  // There is room for one snapshot of the mlp and its momentum, but not for two.
  const Outcome outcome = RunToEnd(
      Split("unshare --mount sh -ec") +
      Words{R"(mkdir kept; mount -t tmpfs -o size=6m tmpfs kept; "$@" 5; "$@" 9; "$@" 9; ls kept)",
            "sh"} +
      Job(2, 1, StrCat(kMlp, "--max-steps")));
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output,
              AllOf(HasSubstr("step 9 has no snapshot"), HasSubstr("No space left")));
  EXPECT_EQ(Count(outcome.output, "resumed from the snapshot of step 5"), 2);
}

TEST_F(SnapshotFiles, ThoseOfAnotherRunAreRefusedAndLeftAlone) {
  const std::string train = StrCat(kMlp, "--max-steps 3 ");
  Succeed(Shoal(train));
  for (const auto& [flags, parts] : std::vector<std::pair<std::string, Words>>{
           {"--num-classes 12", {"'fc3'", "num_hidden=10", "num_hidden=12"}},
           {"--network lenet", {"another model", "'conv1' is missing there"}},
           {"--optimizer adam", {"--optimizer is sgd there and adam here"}},
           {"--mom 0", {"'fc1_weight'", "the same optimizer"}},
           {"--seed 5", {"--seed is 0 there and 5 here"}},
           {"--batch-size 10", {"global batch of 64", "--batch-size 10"}},
           {"--max-steps 2", {"of step 3", "ends at 2"}}}) {
    ExpectFailure(RunToEnd(Shoal(train + flags)), 1, parts);
  }
  EXPECT_THAT(Succeed(Shoal(train)), HasSubstr("resumed from the snapshot of step 3"));
}

TEST_F(SnapshotFiles, TwoJobsCannotShareAFolderAndAllWorkersMust) {
  Process first(Shoal(StrCat(kMlp, "--num-epochs 100000 --snapshot-seconds 0.2")));
  first.WaitFor(kCommitted, 2);
  ExpectFailure(RunToEnd(Shoal(kMlp), {.variables = {"SHOAL_PEER_TIMEOUT=0.2"}}), 1,
                {"another job is writing", StrCat(first.pid(), "@")});
  const Words apart = {"sh", "-c", R"(exec "$@" --snapshot-dir own$DMLC_TASK_ID)", "sh"};
  ExpectFailure(RunToEnd(Shoal("launch -n 2 -s 1 --") + apart + Shoal(kMlp)), 1,
                {"worker 1 does not see worker 0's files"});
}

TEST_F(SnapshotFiles, ADivergedRunReplacesNone) {
  Succeed(Shoal(StrCat(kMlp, "--max-steps 4 --snapshot-steps 2")));
  const Words good = ListSnapshots("kept");
  // The step's loss is still finite, but not the weights that it leaves.
  const std::string diverging =
      StrCat(kMlp, "--max-steps 20 --lr 3e38 --wd 1000 --snapshot-steps ");
  ExpectFailure(RunToEnd(Job(2, 1, diverging + "1")), 1, {"not finite", "step"});
  ExpectFailure(RunToEnd(Shoal(diverging + "10")), 1, {"the loss is not finite at step 6"});
  EXPECT_EQ(ListSnapshots("kept"), good);
}

}  // namespace
}  // namespace shoal::test
