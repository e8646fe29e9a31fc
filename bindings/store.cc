#include "bindings/store.h"

#include <glog/logging.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <set>
#include <sstream>

#include "bindings/handle.h"
#include "engine/text.h"
#include "kvstore/store_base.h"
#include "kvstore/store_types.h"
#include "net/job.h"
#include "net/notice.h"
#include "scheduler/scheduler.h"
#include "server/server.h"

namespace shoal::capi {
namespace {

// The stores that other processes wait for.
struct Members {
  static Members& Get() {
    static auto* const members = new Members;
    return *members;
  }

  std::vector<Store*> List() {
    const std::lock_guard lock(mutex);
    return {stores.begin(), stores.end()};
  }

  pid_t process = getpid();  // A forked child has their memory, but none of their threads.
  std::mutex mutex;
  std::set<Store*> stores;
};

// The programs of mxnet-cpp never free their store.
void LeaveAtExit(int status, void* /*argument*/) {
  if (Members::Get().process != getpid()) return;
  try {
    if (status == 0) return Store::LeaveJobs();
    for (const Store* store : Members::Get().List()) {
      store->Open().Abort(StrCat("the program exited with status ", status));
    }
  } catch (const std::exception& error) {
    Notice{Notice::Kind::kError, error.what()}.Print();
    std::fflush(nullptr);
    _exit(EXIT_FAILURE);
  }
}

// mxnet-cpp's optimizers have other defaults than those of the same names here.
OptimizerSpec ParseOptimizer(const std::string& lines) {
  Attributes settings;
  std::istringstream stream(lines);
  for (std::string line; std::getline(stream, line);) {
    if (Trim(line).empty()) continue;
    const size_t equals = line.find('=');
    Require(equals != std::string::npos,
            "command 0 takes an optimizer as key=value lines, but got '", Tame(line), "'");
    settings[std::string(Trim(line.substr(0, equals)))] = Trim(line.substr(equals + 1));
  }
  const auto type = settings.extract("opt_type");
  Require(!type.empty(), "command 0 takes an optimizer, but has no line opt_type=NAME");
  const std::string name = type.mapped() == "ccsgd" ? "sgd" : type.mapped();
  settings.erase("lazy_update");
  settings.emplace("lr", "0.01");
  if (name == "adam") settings.emplace("bias_correction", "false");
  if (name == "rmsprop") settings.emplace("centered", "true");
  if (name == "signum") settings.emplace("momentum", "0");
  return {name, std::move(settings)};
}

bool IsWorker() {
  return JobConfig::RoleFromEnvironment().value_or(Role::kWorker) == Role::kWorker;
}

}  // namespace

void Store::LeaveJobs() {
  for (Store* store : Members::Get().List()) store->Close();
}

Store::Store(const std::string& type) : type_(ToLower(type)) {
  const std::string canonical = CanonicalStoreType(type);
  CheckStoreOptions(canonical, {});
  const bool joins = !StaysInProcess(canonical);
  if (joins && !IsWorker()) return;
  store_ = KVStore::Create(type);
  if (joins) WatchExit();
}

Store::~Store() {
  const std::lock_guard lock(Members::Get().mutex);
  Members::Get().stores.erase(this);
}

void Store::WatchExit() {
  [[maybe_unused]] static const int registered = on_exit(LeaveAtExit, nullptr);
  const std::lock_guard lock(Members::Get().mutex);
  Members::Get().stores.insert(this);
}

int Store::rank() const {
  return store_ ? store_->rank() : JobConfig::FromEnvironment().task_id.value_or(0);
}

int Store::num_workers() const {
  return store_ ? store_->num_workers() : JobConfig::FromEnvironment().num_workers;
}

KVStore& Store::Open() const {
  Require(store_ != nullptr,
          "only a worker can do this; a server or the scheduler calls MXKVStoreRunServer");
  return *store_;
}

// Servers learn the compression and the optimizer from the workers, so one program may set them in
// every role.

void Store::SetCompression(const std::string& compression) {
  if (store_) static_cast<StoreBase&>(*store_).SetCompression(compression);
}

void Store::SendOptimizer(const std::string& lines) {
  const OptimizerSpec optimizer = ParseOptimizer(lines);
  Optimizer::Create(optimizer);
  if (!store_) return;
  if (store_->num_workers() == 1) return store_->SetOptimizer(optimizer);
  sent_optimizer_ = lines;
}

void Store::SetUpdaters(const Updaters& updaters) {
  Require(updaters.by_number != nullptr || updaters.by_name != nullptr, "the updater is null");
  if (!store_) {
    LOG(WARNING) << "servers run no updater; it takes effect only if every worker sets it";
  } else if (updaters_.by_number == nullptr && updaters_.by_name == nullptr) {
    store_->SetUpdater(std::bind_front(&Store::Update, this));
  }
  updaters_ = updaters;
}

void Store::Update(const std::string& key, const NDArray& sum, const NDArray& stored) const {
  const KeyNumber known = numbers_.at(key);
  if (updaters_.by_number == nullptr || (updaters_.by_name != nullptr && !known.is_integer)) {
    updaters_.by_name(key.c_str(), NewHandle(sum), NewHandle(stored), updaters_.context);
  } else {
    updaters_.by_number(known.number, NewHandle(sum), NewHandle(stored), updaters_.context);
  }
}

void Store::Init(const Keys& keys, const std::vector<NDArray>& values) {
  std::vector<KeyInit> inits;
  inits.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) inits.push_back({keys.names[i], values[i]});
  if (Open().num_workers() > 1) Meet();
  Open().Init(inits);
  for (const std::string& name : keys.names) {
    const int number = keys.are_integers ? std::stoi(name) : static_cast<int>(numbers_.size());
    numbers_[name] = {number, keys.are_integers};
  }
}

void Store::Barrier() { Meet(); }

// A worker cannot tell whether rank 0 alone has sent an optimizer, so the first push asks.
KVStore& Store::OpenForPush() {
  if (Open().num_workers() > 1 && (!settled_ || !sent_optimizer_.empty())) Meet();
  settled_ = true;
  return Open();
}

// SetOptimizer is a call of all workers, so rank 0's text reaches the others as a sum with zeros.
void Store::Meet() {
  KVStore& store = Open();
  const std::string own = std::exchange(sent_optimizer_, "");
  const bool leads = store.rank() == 0;
  const std::vector<double> sums =
      store.SumOverWorkers({leads ? static_cast<double>(own.size()) : 0, own.empty() ? 0.0 : 1.0});
  if (sums[1] == 0) return;
  Require(sums[0] > 0,
          "a worker has sent an optimizer, but rank 0, whose optimizer counts, has not");
  std::vector<double> characters(static_cast<size_t>(sums[0]));
  if (leads) characters.assign(own.begin(), own.end());
  characters = store.SumOverWorkers(characters);
  store.SetOptimizer(ParseOptimizer({characters.begin(), characters.end()}));
  settled_ = true;
}

void Store::RunServer() const {
  Require(!IsWorker(), "this process is a worker; DMLC_ROLE must be server or scheduler");
  Require(!store_, "kvstore '", type_, "' has no servers; use dist_sync or dist_async");
  const JobConfig job = JobConfig::FromEnvironment();
  (job.role == Role::kServer ? shoal::RunServer : RunScheduler)(job, {});
}

void Store::Close() {
  {
    const std::lock_guard lock(Members::Get().mutex);
    Members::Get().stores.erase(this);
  }
  if (store_) store_->Close();
}

}  // namespace shoal::capi
