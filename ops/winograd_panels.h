#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "engine/range.h"
#include "ops/small_product.h"
#include "ops/winograd_transforms.h"

// Takes a panel of images or filters to Winograd's points, and back. A panel is 16 channels, which
// is as many columns as a matrix product keeps in registers.

namespace shoal::winograd {

inline constexpr int kPanel = kPanelColumns;
static_assert(kPanel == 2 * kLanes);

// Copies at most kLanes, in moves of fixed sizes.
inline void CopyFloats(const void* from, int64_t count, void* to) {
  size_t done = 0;
  for (const size_t part : {kLanes, 4, 2, 1}) {
    if ((count & part) == 0) continue;
    std::memcpy(static_cast<char*>(to) + done, static_cast<const char*>(from) + done,
                part * sizeof(float));
    done += part * sizeof(float);
  }
}

// A matrix for each point. Its columns are channels, and its rows tiles or other channels.
struct Matrices {
  float* at(int64_t point, int64_t row = 0) const {
    return data + point * point_stride + row * row_stride;
  }
  Matrices FromColumn(int64_t column) const { return {data + column, point_stride, row_stride}; }

  float* data = nullptr;
  int64_t point_stride = 0;
  int64_t row_stride = 0;
};

// A batch, cut into tiles that are numbered by sample, row and column.
struct Images {
  float* data = nullptr;
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t block = 0;  // As TensorSpec::channel_block.
  int64_t pad_rows = 0;
  int64_t pad_columns = 0;
  int64_t tile_rows = 0;
  int64_t tile_columns = 0;

  float* FirstPixel(int64_t sample, int64_t channel) const {
    return data + (sample * channels + channel - channel % block) * height * width +
           channel % block;
  }
  Range Panel(int64_t panel) const {
    return {panel * kPanel, std::min(channels, (panel + 1) * kPanel)};
  }
};

// At most kLanes channels of one tile.
struct Patch {
  float* at(int row, int column) const {
    return first_pixel + ((top + row) * images.width + left + column) * images.block;
  }
  bool has(int row, int column) const {
    return top + row >= 0 && top + row < images.height && left + column >= 0 &&
           left + column < images.width;
  }
  bool IsWhole(int side) const { return lanes == kLanes && has(0, 0) && has(side - 1, side - 1); }
  // Whether a tile with a lower number has this pixel too.
  bool shares(int row, int column, int side) const {
    const int overlap = side - kStep;
    return (row < overlap && top > -images.pad_rows) ||
           (column < overlap && left > -images.pad_columns);
  }

  const Images& images;
  float* first_pixel;
  int64_t top;
  int64_t left;
  int64_t channel;
  int64_t lanes;
};

// Calls visit(patch, its place in the first of `matrices`), in the order of the tiles.
template <class Visit>
void ForPatches(const Images& images, Range tiles, Range channels, const Matrices& matrices,
                const Visit& visit) {
  int64_t sample = tiles.begin / images.tile_columns / images.tile_rows;
  int64_t row = tiles.begin / images.tile_columns % images.tile_rows;
  int64_t column = tiles.begin % images.tile_columns;
  const int64_t sample_size = images.channels * images.height * images.width;
  float* const firsts[2] = {images.FirstPixel(0, channels.begin),
                            images.FirstPixel(0, std::min(channels.begin + kLanes, channels.end))};
  for (int64_t tile = 0; tile < tiles.size(); ++tile) {
    for (int64_t lane = 0; lane < channels.size(); lane += kLanes) {
      visit(Patch{images, firsts[lane / kLanes] + sample * sample_size,
                  row * kStep - images.pad_rows, column * kStep - images.pad_columns,
                  channels.begin + lane, std::min<int64_t>(kLanes, channels.size() - lane)},
            matrices.at(0, tile) + lane);
    }
    if (++column < images.tile_columns) continue;
    column = 0;
    if (++row < images.tile_rows) continue;
    row = 0;
    ++sample;
  }
}

// What lies outside the images counts as zero.
template <class Transform>
void ImagesToPoints(const Images images, Range tiles, Range channels, const Matrices to) {
  constexpr int kFrom = Transform::kFrom;
  ForPatches(images, tiles, channels, to, [&](const Patch& patch, float* points) {
    Lanes padded[kFrom * kFrom];
    const float* corner = reinterpret_cast<const float*>(padded);
    int64_t row_stride = int64_t{kFrom} * kLanes;
    int64_t column_stride = kLanes;
    if (patch.IsWhole(kFrom)) {
      corner = patch.at(0, 0);
      row_stride = images.width * images.block;
      column_stride = images.block;
    } else {
      for (int row = 0; row < kFrom; ++row) {
        for (int column = 0; column < kFrom; ++column) {
          Lanes& lanes = padded[row * kFrom + column];
          lanes = Lanes{};
          if (!patch.has(row, column)) continue;
          if (patch.lanes == kLanes) {
            Load(patch.at(row, column), lanes);
          } else {
            CopyFloats(patch.at(row, column), patch.lanes, &lanes);
          }
        }
      }
    }
    TransformSquare<Transform>(
        [&](int row, int column, Lanes& lanes) {
          Load(corner + row * row_stride + column * column_stride, lanes);
        },
        [&](int row, int column, const Lanes& lanes) {
          Store(lanes, points + (row * Transform::kTo + column) * to.point_stride);
        });
  });
}

// Tiles that overlap are summed, so they must come in order. `bias` may be null.
template <class Transform>
void ImagesFromPoints(const Matrices from, Range tiles, Range channels, const float* bias,
                      const Images images) {
  constexpr int kTo = Transform::kTo;
  ForPatches(images, tiles, channels, from, [&](const Patch& patch, const float* points) {
    Lanes square[kTo][kTo];
    TransformSquare<Transform>(
        [&](int row, int column, Lanes& lanes) {
          Load(points + (row * Transform::kFrom + column) * from.point_stride, lanes);
        },
        [&](int row, int column, const Lanes& lanes) { square[row][column] = lanes; });
    Lanes first{};
    if (bias != nullptr) CopyFloats(bias + patch.channel, patch.lanes, &first);
    for (int row = 0; row < kTo; ++row) {
      for (int column = 0; column < kTo; ++column) {
        if (!patch.has(row, column)) continue;
        float* pixel = patch.at(row, column);
        const bool adds = kTo > kStep && patch.shares(row, column, kTo);
        if (patch.lanes == kLanes) {
          Lanes before = first;
          if (adds) Load(pixel, before);
          Store(before + square[row][column], pixel);
          continue;
        }
        for (int lane = 0; lane < patch.lanes; ++lane) {
          pixel[lane] = (adds ? pixel[lane] : first[lane]) + square[row][column][lane];
        }
      }
    }
  });
}

// `filters` is (rows, Taps, Taps, kPanel), of whose last axis `columns` count.
template <int Taps>
void FiltersToPoints(const float* filters, int64_t rows, int64_t columns, const Matrices to) {
  constexpr int kSide = SideFor(Taps);
  for (int64_t row = 0; row < rows; ++row, filters += int64_t{Taps} * Taps * kPanel) {
    for (int64_t lane = 0; lane < columns; lane += kLanes) {
      TransformSquare<Evaluate<kSide, Taps>>(
          [&](int64_t i, int j, Lanes& lanes) {
            Load(filters + (i * Taps + j) * kPanel + lane, lanes);
          },
          [&](int i, int j, const Lanes& lanes) {
            Store(kWeights<kSide>[i][j] * lanes, to.at(i * kSide + j, row) + lane);
          });
    }
  }
}

template <int Taps>
void FiltersFromPoints(const Matrices from, int64_t rows, int64_t columns, bool add,
                       float* filters) {
  constexpr int kSide = SideFor(Taps);
  for (int64_t row = 0; row < rows; ++row, filters += int64_t{Taps} * Taps * kPanel) {
    for (int64_t lane = 0; lane < columns; lane += kLanes) {
      TransformSquare<EvaluateBack<kSide, Taps>>(
          [&](int i, int j, Lanes& lanes) {
            Load(from.at(i * kSide + j, row) + lane, lanes);
            lanes *= kWeights<kSide>[i][j];
          },
          [&](int64_t i, int j, const Lanes& lanes) {
            float* tap = filters + (i * Taps + j) * kPanel + lane;
            Lanes before{};
            if (add) Load(tap, before);
            Store(before + lanes, tap);
          });
    }
  }
}

}  // namespace shoal::winograd
