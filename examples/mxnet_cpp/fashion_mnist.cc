// A program for MXNet's C++ interface: it trains a small classifier, alone or as one worker of
//
//   shoal launch -n 2 -s 2 -- ./fashion_mnist /usr/share/datasets/fashion-mnist 3
//
// It writes fashion-symbol.json and fashion-0000.params. docs/mxnet-cpp.md says how to build it.

#include <mxnet-cpp/MxNetCpp.h>

#include <cstdlib>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace {

namespace mx = mxnet::cpp;
using mx::KVStore;
using mx::NDArray;
using mx::Symbol;

constexpr int kBatchSize = 100;  // Of each worker.

Symbol Network() {
  Symbol net = mx::FullyConnected("hidden", Symbol("data"), Symbol(), Symbol(), 64);
  net = mx::Activation("relu", net, mx::ActivationActType::kRelu);
  net = mx::FullyConnected("scores", net, Symbol(), Symbol(), 10);
  return mx::SoftmaxOutput("softmax", net, Symbol("softmax_label"));
}

mx::MXDataIter Read(const std::string& prefix, int parts, int part) {
  return mx::MXDataIter("MNISTIter")
      .SetParam("image", prefix + "-images-idx3-ubyte.gz")
      .SetParam("label", prefix + "-labels-idx1-ubyte.gz")
      .SetParam("batch_size", kBatchSize)
      .SetParam("flat", true)
      .SetParam("num_parts", parts)
      .SetParam("part_index", part)
      .CreateDataIter();
}

class Model {
 public:
  Model() {
    executor_.reset(
        net_.SimpleBind(mx::Context::cpu(), {{"data", data_}, {"softmax_label", label_}}));
    std::map<std::string, NDArray> gradients = executor_->grad_dict();
    for (auto& argument : executor_->arg_dict()) {
      if (argument.first == "data" || argument.first == "softmax_label") continue;
      mx::Xavier()(argument.first, &argument.second);
      names_.push_back(argument.first);
      weights_.push_back(argument.second);
      gradients_.push_back(gradients[argument.first]);
    }
    KVStore::Init(names_, weights_);
    KVStore::Pull(names_, &weights_);  // Every worker starts from rank 0's.
  }

  void TrainEpoch(mx::DataIter& batches) {
    for (batches.Reset(); batches.Next();) {
      Forward(batches, /*is_train=*/true);
      executor_->Backward();
      KVStore::Push(names_, gradients_);
      KVStore::Pull(names_, &weights_);
    }
  }

  float Score(mx::DataIter& batches) {
    mx::Accuracy accuracy;
    for (batches.Reset(); batches.Next();) {
      Forward(batches, /*is_train=*/false);
      accuracy.Update(label_, executor_->outputs[0]);
    }
    return accuracy.Get();
  }

  void Save(const std::string& prefix) const {
    std::map<std::string, NDArray> arrays;
    for (size_t i = 0; i < names_.size(); ++i) arrays["arg:" + names_[i]] = weights_[i];
    net_.Save(prefix + "-symbol.json");
    NDArray::Save(prefix + "-0000.params", arrays);
  }

 private:
  void Forward(mx::DataIter& batches, bool is_train) {
    batches.GetData().CopyTo(&data_);
    batches.GetLabel().CopyTo(&label_);
    executor_->Forward(is_train);
  }

  Symbol net_ = Network();
  NDArray data_ = NDArray(mx::Shape(kBatchSize, 28 * 28), mx::Context::cpu());
  NDArray label_ = NDArray(mx::Shape(kBatchSize), mx::Context::cpu());
  std::unique_ptr<mx::Executor> executor_;
  std::vector<std::string> names_;
  std::vector<NDArray> weights_;
  std::vector<NDArray> gradients_;
};

void Train(const std::string& folder, int epochs) {
  KVStore::SetType(std::getenv("DMLC_ROLE") != nullptr ? "dist_sync" : "local");
  const int workers = KVStore::GetNumWorkers();
  const int rank = KVStore::GetRank();
  mx::MXDataIter train = Read(folder + "/train", workers, rank);
  mx::MXDataIter test = Read(folder + "/t10k", 1, 0);

  Model model;
  std::unique_ptr<mx::Optimizer> optimizer(mx::OptimizerRegistry::Find("sgd"));
  optimizer->SetParam("lr", 0.05)
      ->SetParam("momentum", 0.9)
      ->SetParam("rescale_grad", 1.0 / (kBatchSize * workers));
  KVStore::SetOptimizer(std::move(optimizer));

  for (int epoch = 1; epoch <= epochs; ++epoch) {
    model.TrainEpoch(train);
    LG << "worker " << rank << " of " << workers << ", epoch " << epoch << ": accuracy "
       << model.Score(test);
  }
  if (rank == 0) model.Save("fashion");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    CHECK_EQ(argc, 3) << "usage: fashion_mnist FOLDER EPOCHS";
    Train(argv[1], std::stoi(argv[2]));
    CHECK_EQ(MXNotifyShutdown(), 0) << MXGetLastError();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
