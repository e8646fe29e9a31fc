#include "worker/predict.h"

#include <glog/logging.h>

#include <algorithm>
#include <deque>

#include "data/atomic_file.h"
#include "data/dataset.h"
#include "data/image_source.h"
#include "data/npy_file.h"
#include "data/sharding.h"
#include "worker/batching.h"
#include "worker/flags.h"
#include "worker/predict_clicks.h"
#include "worker/predict_samples.h"
#include "worker/predictor.h"
#include "worker/text_networks.h"
#include "worker/usage_error.h"
#include "worker/weights.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

// An output's name comes from the symbol file, and must not lead out of the folder.
std::vector<fs::path> OutputPaths(const Symbol& symbol, const fs::path& folder) {
  std::vector<fs::path> paths;
  std::set<std::string> taken;
  for (std::string name : symbol.ListOutputs()) {
    std::replace_if(
        name.begin(), name.end(), [](unsigned char c) { return c == '/' || c < ' '; }, '_');
    Require(taken.insert(name).second, "two outputs would both be written to ", name,
            ".npy; give their nodes different names");
    paths.push_back(folder / (name + ".npy"));
  }
  return paths;
}

std::vector<NDArray> RunBatch(Predictor& predictor, const Batching& batching,
                              const Samples& samples, Range rows) {
  const int64_t fed_rows = batching.is_fixed ? batching.rows : rows.size();
  const NDArray input = predictor.Input(fed_rows);
  std::vector<std::byte> values(input.size_bytes());
  samples.read(rows, input.dtype(), values.data());
  input.CopyFromBytes(values);
  std::vector<NDArray> outputs = predictor.Run();
  if (fed_rows == rows.size() || !predictor.leads()) return outputs;
  for (NDArray& output : outputs) {
    output = output.Slice(0, output.shape()[0] / fed_rows * rows.size());
  }
  return outputs;
}

void PredictSamples(const PredictOptions& options, const Symbol& symbol) {
  const Samples samples = OpenSamples(options, symbol);
  const Batching batching = Batching::Choose(WithPlainLabels(symbol), options.params, samples.shape,
                                             samples.count, options.batch_size);
  const std::vector<Shape> shapes = batching.WholeOutputShapes(samples.count);
  const std::vector<fs::path> paths = OutputPaths(symbol, options.output);

  const std::unique_ptr<Predictor> predictor =
      Predictor::Create(options, batching.model, batching.rows);
  if (predictor == nullptr) return;

  if (predictor->leads()) MakeFolder(options.output);
  const std::vector<DType> types = symbol.InferType({}).outputs;
  std::deque<AtomicFile> files;
  for (size_t i = 0; i < paths.size() && predictor->leads(); ++i) {
    files.emplace_back(paths[i]).WriteText(FormatNpyHeader(shapes[i], types[i]));
  }
  for (int64_t row = 0; row < samples.count; row += batching.rows) {
    const Range rows{row, std::min(samples.count, row + batching.rows)};
    const std::vector<NDArray> outputs = RunBatch(*predictor, batching, samples, rows);
    for (size_t i = 0; i < files.size(); ++i) files[i].WriteElements(outputs[i]);
  }
  predictor->Close();
  for (size_t i = 0; i < files.size(); ++i) {
    files[i].Commit();
    LOG(INFO) << "wrote " << paths[i].string() << ", of shape " << shapes[i];
  }
}

void FillWithSequences(const NDArray& input, const Dataset& text, Range indices) {
  const int64_t length = input.shape()[1];
  std::vector<float> tokens(input.size());
  std::vector<float> labels(length);
  for (int64_t row = 0; row < indices.size(); ++row) {
    text.Read(indices.begin + row, std::span(tokens).subspan(row * length, length), labels);
  }
  input.CopyFrom(tokens);
}

// Writes the output's rows for the characters of the sequences in `indices`.
void WriteScores(const NDArray& output, const Dataset& text, Range indices, AtomicFile& file) {
  const std::vector<float> scores = output.ToVector();
  const int64_t length = output.shape()[1];
  const int64_t classes = output.shape()[2];
  for (int64_t row = 0; row < indices.size(); ++row) {
    file.Write(std::as_bytes(std::span(scores).subspan(
        row * length * classes, text.length(indices.begin + row) * classes)));
  }
}

void SaveVocabulary(const fs::path& path, const Vocabulary& vocabulary) {
  AtomicFile file(path);
  file.WriteText(FormatNpyHeader({vocabulary.size()}, DType::kInt32));
  file.Write(std::as_bytes(std::span(vocabulary.code_points())));
  file.Commit();
}

// The text is cut as in training, so each character gets the distribution that validation scores.
void PredictText(const PredictOptions& options, const Symbol& symbol, const TextCut& cut) {
  RequireUsage(options.image_shape.empty() && !HasColumnFlags(options) && !HasPixelFlags(options),
               options.symbol,
               " is a language model, so the flags for columns and images do not apply");
  const Vocabulary vocabulary = LoadVocabulary(options.params);
  const TextFile source(options.data);
  const std::shared_ptr<const Dataset> text = OpenTextDataset(source, vocabulary, cut);
  const Model model = Model::OfSequences(symbol, cut.seq_len);
  RequireWeightsToFit(model, options.params);
  const Shape shape{source.size(), CountClasses(model)};
  const int64_t batch_size = std::min(text->size(), options.batch_size);

  const std::unique_ptr<Predictor> predictor = Predictor::Create(options, model, batch_size);
  if (predictor == nullptr) return;

  const fs::path path = OutputPaths(symbol, options.output).front();
  std::optional<AtomicFile> file;
  if (predictor->leads()) {
    MakeFolder(options.output);
    file.emplace(path).WriteText(FormatNpyHeader(shape, DType::kFloat32));
  }
  const NDArray input = predictor->Input(batch_size);
  for (int64_t first = 0; first < text->size(); first += batch_size) {
    const Range indices{first, std::min(text->size(), first + batch_size)};
    FillWithSequences(input, *text, indices);
    const NDArray scores = predictor->Run().front();
    if (file) WriteScores(scores, *text, indices, *file);
  }
  predictor->Close();
  if (!file) return;
  file->Commit();
  SaveVocabulary(fs::path(options.output) / "vocabulary.npy", vocabulary);
  LOG(INFO) << "wrote " << path.string() << ", of shape " << shape << ", and vocabulary.npy";
}

}  // namespace

void Predict(const PredictOptions& options) {
  RequireUsage(!options.symbol.empty() && !options.params.empty() && !options.data.empty() &&
                   !options.output.empty(),
               "give all of --symbol, --params, --data and --output");
  RequireInRange("--batch-size", options.batch_size, 1, kMaxSamples);
  RequireUsage(
      options.data_dir.empty() || ImageSourceKindOf(options.data) == ImageSourceKind::kList,
      "--data-dir is only for a .lst");
  BindOptionsOf(options.devices);
  CheckSplitFlags(options.split);
  RequireUsage(ParseGpus(options.devices).size() <= 1 || options.split.given(), "--gpus is '",
               options.devices.gpus, "', but without --group2ctx, predict runs on one GPU");
  RequireGpus(options.devices);
  const Symbol symbol = LoadSymbol(options.symbol);
  if (const std::optional<ClickSpec> spec = ClickSpecOf(symbol)) {
    return PredictClicks(options, symbol, *spec, OutputPaths(symbol, options.output).front());
  }
  const std::optional<TextCut> cut = TextCutOf(symbol);
  if (cut && !IsNpyFile(options.data)) return PredictText(options, symbol, *cut);
  PredictSamples(options, symbol);
}

}  // namespace shoal
