// Processes that a user starts one by one, with the DMLC_* variables and a key file.
#include <gmock/gmock.h>

#include <list>

#include <shoal/kvstore/kvstore.h>

#include "cluster/hosts.h"
#include "net/codec.h"
#include "net/network.h"

namespace shoal::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class ByHand : public ClusterTest {
 protected:
  Words As(const Cluster& cluster, int host, const std::string& role,
           const std::string& variables) const {
    return cluster.On(host) +
           Split(StrCat("env DMLC_NUM_WORKER=2 DMLC_NUM_SERVER=2 DMLC_PS_ROOT_URI=host0 ",
                        "DMLC_PS_ROOT_PORT=9091 OMP_NUM_THREADS=1 ", key_, " DMLC_ROLE=", role, " ",
                        variables));
  }

  // The scheduler, then a server and a worker on host 0, then the same on host 1.
  std::list<Process> Start(const Cluster& cluster, const std::string& variables,
                           const Words& command) const {
    std::list<Process> job;
    job.emplace_back(As(cluster, 0, "scheduler", variables) + command);
    for (const int host : {0, 1}) {
      for (const char* role : {"server", "worker"}) {
        job.emplace_back(As(cluster, host, role, StrCat("DMLC_TASK_ID=", host, " ", variables)) +
                         command);
      }
    }
    return job;
  }

  static std::string Finish(std::list<Process> job) {
    std::string output;
    for (Process& process : job) {
      const Outcome outcome = process.Finish();
      EXPECT_EQ(outcome.status, 0) << outcome.output;
      output += outcome.output;
    }
    return output;
  }

  std::string key_ = WriteKey(folder(), "key");
};

TEST_F(ByHand, HostsMatchOneProcessThoughTheSchedulersNameIsLoopbackThere) {
  const Cluster cluster({.hosts = 2});
  MapOwnNameToLoopback(cluster, 0);
  const std::string log = Finish(Start(cluster, "", ShortTraining(2, "secret")));
  EXPECT_THAT(log, HasSubstr("[server 0] using interface eth0 (10.77.0.1)"));
  EXPECT_THAT(log, HasSubstr("[worker 1] using interface eth0 (10.77.0.2)"));
  EXPECT_EQ(Count(log, "tensors are encrypted"), 5);
  EXPECT_EQ(Count(log, "warning"), 0) << log;
  ExpectSameAsOneProcess("secret");

  EXPECT_EQ(Count(Finish(Start(cluster, "SHOAL_TRUSTED_NETWORK=1", ShortTraining(2, "open"))),
                  "tensors are not encrypted"),
            5);
  ExpectSameAsOneProcess("open");
}

TEST_F(ByHand, AProcessListensOnlyOnItsInterface) {
  const Cluster cluster({.hosts = 2});
  for (const int host : {0, 1}) AddSecondNetwork(cluster, host);
  for (const auto& [variable, address] : {std::pair("", "10.77.0.2"),
                                          {"SHOAL_INTERFACE=eth0:fast", "10.78.0.2"},
                                          {"DMLC_PS_ROOT_URI=10.78.0.1", "10.78.0.2"}}) {
    std::list<Process> job = Start(cluster, variable, EndlessTraining());
    job.back().WaitFor("epoch 1");
    EXPECT_THAT(ListeningAddresses(cluster, 1), ElementsAre(address)) << variable;
    const std::vector<Member> members = cluster.Members();
    job.clear();
    ExpectAllEnd(members);
  }
  for (const char* variable :
       {"DMLC_INTERFACE=eth0:fast", "DMLC_NODE_HOST=10.78.0.2", "SHOAL_INTERFACE=10.78.0.2"}) {
    Process(As(cluster, 1, "server", variable) + Shoal("serve")).WaitFor("eth0:fast (10.78.0.2)");
  }
  Process(As(cluster, 1, "server", "DMLC_PS_ROOT_URI=10.78.0.1 DMLC_NODE_HOST=host1") +
          Shoal("serve"))
      .WaitFor("eth0 (10.77.0.2)");
}

TEST_F(ByHand, WhatCannotWorkIsRefusedWithTheRemedy) {
  const Cluster cluster({.hosts = 2});
  const auto expect = [&](int host, const char* role, const char* variables, const Words& parts) {
    ExpectFailure(RunToEnd(As(cluster, host, role, variables) + EndlessTraining()), 1, parts);
  };
  for (const char* role : {"scheduler", "server", "worker"}) {
    expect(0, role, "SHOAL_KEY_FILE=", {"shoal keygen FILE", "SHOAL_KEY_FILE"});
  }
  expect(1, "worker", "SHOAL_INTERFACE=ib0", {"'ib0'", "eth0 (10.77.0.2)"});
  expect(1, "server", "DMLC_NODE_HOST=host0", {"'host0'", "eth0 (10.77.0.2)"});
  expect(1, "server", "DMLC_PS_ROOT_URI=nowhere", {"'nowhere'", "DMLC_PS_ROOT_URI"});
  expect(1, "server", "DMLC_PS_ROOT_URI=10.78.0.1", {"no interface reaches", "10.78.0.1"});
  expect(1, "scheduler", "", {"cannot listen at 10.77.0.1:9091", "eth0 (10.77.0.2)"});
  MapOwnNameToLoopback(cluster, 0);
  AddSecondNetwork(cluster, 0);
  expect(0, "scheduler", "", {"'host0'", "eth0:fast (10.78.0.1)", "SHOAL_INTERFACE"});
}

// A job on loopback, whose worker is this test.
TEST(DISABLED_KeyedWorker, TrainsOnAmongStrangers) {
  const protocol::OpenPort root = protocol::OpenFreePort("127.0.0.1");
  setenv("DMLC_PS_ROOT_PORT", StrCat(root.port).c_str(), 1);
  close(root.fd);
  Process scheduler(Shoal("serve"), {.variables = {"DMLC_ROLE=scheduler"}});
  Process server(Shoal("serve"), {.variables = {"DMLC_ROLE=server"}});

  const std::unique_ptr<KVStore> store = KVStore::Create("dist_sync");
  const NDArray weight(Shape{1000});
  const NDArray gradient(Shape{1000});
  weight.CopyFrom(std::vector<float>(1000, 0));
  gradient.CopyFrom(std::vector<float>(1000, 1));
  store->Init({{.key = "w", .value = weight}});
  store->SetOptimizer({.name = "sgd", .settings = {{"lr", "1"}}});
  float steps = 0;
  const auto step_after = [&](const std::string& logged) {
    scheduler.WaitFor(logged);
    store->PushPull({{.key = "w", .values = {gradient}, .outputs = {weight}}});
    EXPECT_THAT(weight.ToVector(), testing::Each(-++steps));
  };
  step_after("");

  const auto expect_refusal = [&](const std::string& variable, const std::string& told) {
    ExpectFailure(RunToEnd(EndlessTraining(), {.variables = {variable}}), 1, {"refused", told});
  };
  expect_refusal("SHOAL_JOB_ID=other", "another job");
  step_after("rejected a message: it belongs to another job");
  expect_refusal("SHOAL_TRUSTED_NETWORK=1", "SHOAL_TRUSTED_NETWORK is 1 here and 0 there");
  step_after("rejected a connection: 127.0.0.1 differs from this process in SHOAL_TRUSTED");
  const ScratchFolder folder;
  expect_refusal(WriteKey(folder, "other"), "does not have the key in SHOAL_KEY_FILE");
  step_after("has another key");
  expect_refusal("SHOAL_KEY_FILE=", "SHOAL_KEY_FILE is not set");
  step_after("");

  protocol::Network network(JobConfig::FromEnvironment());
  protocol::Socket insider =
      network.OpenControl({}, protocol::Payload::CopyOf(std::vector<std::byte>(9, std::byte{'s'})));
  const protocol::Payload header = protocol::Encode({}, protocol::Heartbeat{1 << 20})[0];
  insider.Send({header.Slice(0, header.size() - 1)});
  step_after("does not parse");
  insider.Send({header, header});
  step_after("too many");

  store->Close();
  EXPECT_EQ(server.Finish().status, 0);
  EXPECT_EQ(scheduler.Finish().status, 0);
}

using OnLoopback = InScratchFolder;

TEST_F(OnLoopback, AKeyKeepsStrangersOutWhileTrainingGoesOn) {
  const Words job = Split("env DMLC_ROLE=worker DMLC_NUM_WORKER=1 DMLC_NUM_SERVER=1 " +
                          WriteKey(folder(), "key") + " DMLC_PS_ROOT_URI=127.0.0.1");
  EXPECT_THAT(Succeed(job + ThisTest("KeyedWorker.TrainsOnAmongStrangers")),
              HasSubstr("PASSED  ] 1 test"));
}

}  // namespace
}  // namespace shoal::test
