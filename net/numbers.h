#pragma once

#include <span>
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

  void operator()(double& number) { number = Take(0x1p62); }
  void operator()(int& number) { number = static_cast<int>(Take(0x1p30)); }
  template <class T, class Describe>
  void List(std::vector<T>& list, const Describe& describe) {
    const double size = Take(static_cast<double>(left_.size()));
    // It grows as it is read, so that a wrong size takes no memory.
    for (list.clear(); static_cast<double>(list.size()) < size;) describe(list.emplace_back());
  }
  template <class T>
  void operator()(std::vector<T>& list) {
    List(list, [this](T& element) { (*this)(element); });
  }

 private:
  double Take(double most) {
    Require(!left_.empty() && left_[0] >= -1 && left_[0] <= most,
            "a list of numbers is cut off, or has one out of range");
    const double number = left_[0];
    left_ = left_.subspan(1);
    return number;
  }

  std::span<const double> left_;
};

}  // namespace shoal::protocol
