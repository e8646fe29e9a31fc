#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <shoal/engine/error.h>

namespace shoal::protocol {

// Lay a struct out as the numbers of a call, and read it back. One function describes the struct to
// both, by calling them with each field.

class NumberWriter {
 public:
  template <class T>
  void operator()(const T& number) {
    numbers.push_back(static_cast<double>(number));
  }
  template <class T, class Describe>
  void List(std::vector<T>& list, const Describe& describe) {
    (*this)(list.size());
    for (T& element : list) describe(element);
  }
  template <class T>
  void operator()(std::vector<T>& list) {
    List(list, [this](T& element) { (*this)(element); });
  }

  std::vector<double> numbers;
};

// Throws unless each number is finite, at least -1, and within the range of an int where that is
// what it is read into.
class NumberReader {
 public:
  explicit NumberReader(std::span<const double> numbers) : left_(numbers) {}

  void operator()(double& number) { number = TakeReal(); }
  void operator()(int& number) { number = static_cast<int>(Take(-1, 0x1p30)); }
  template <class T, class Describe>
  void List(std::vector<T>& list, const Describe& describe) {
    const size_t size = TakeCount();
    // It grows as it is read, so that a wrong size takes no memory.
    for (list.clear(); list.size() < size;) describe(list.emplace_back());
  }
  template <class T>
  void operator()(std::vector<T>& list) {
    List(list, [this](T& element) { (*this)(element); });
  }

  // These are for numbers that no one function describes.
  bool at_end() const { return left_.empty(); }
  double TakeReal() { return Take(-1, 0x1p62); }
  // From 0.
  template <class T = int64_t>
  T TakeWhole(int64_t most = int64_t{1} << 53) {
    return static_cast<T>(static_cast<int64_t>(Take(0, static_cast<double>(most))));
  }
  // Of things that follow, and take at least one number each.
  size_t TakeCount() {
    const auto count = TakeWhole<size_t>();
    Require(count <= left_.size(), "a list of numbers is cut off");
    return count;
  }
  std::span<const double> TakeUnchecked(size_t count) {
    Require(count <= left_.size(), "a list of numbers is cut off");
    return std::exchange(left_, left_.subspan(count)).first(count);
  }

 private:
  double Take(double least, double most) {
    const double number = TakeUnchecked(1)[0];
    Require(least <= number && number <= most, "a list of numbers has ", number,
            ", which is out of range");
    return number;
  }

  std::span<const double> left_;
};

}  // namespace shoal::protocol
