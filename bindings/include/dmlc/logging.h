#pragma once

// The LOG and CHECK macros of MXNet programs. A failed CHECK and LOG(FATAL) throw dmlc::Error; the
// other severities write a line to stderr.

#include <ctime>
#include <exception>
#include <iostream>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>

namespace dmlc {

struct Error : std::runtime_error {
  explicit Error(const std::string& message) : std::runtime_error(message) {}
};

// There is nothing to set up.
inline void InitLogging(const char* /*program*/) {}

namespace detail {

// Collects one message.
class Line {
 public:
  Line(const char* file, int line) {
    const std::time_t now = std::time(nullptr);
    std::tm local = {};
    char clock[16] = {};
    std::strftime(clock, sizeof(clock), "[%H:%M:%S] ", localtime_r(&now, &local));
    text_ << clock << file << ':' << line << ": ";
  }

  std::ostream& stream() { return text_; }

 private:
  std::ostringstream text_;
};

inline std::string TextOf(const std::ostream& line) {
  return static_cast<const std::ostringstream&>(line).str();
}

// These take a finished Line, since & binds more loosely than <<.
struct Print {
  // In one piece, so that the lines of threads do not mix.
  void operator&(const std::ostream& line) const { std::cerr << TextOf(line) + '\n'; }
};
struct Throw {
  [[noreturn]] void operator&(const std::ostream& line) const { throw Error(TextOf(line)); }
};

using Mismatch = std::unique_ptr<std::string>;

template <class Left, class Right>
Mismatch Describe(const Left& left, const Right& right) {
  std::ostringstream text;
  text << " (" << left << " vs. " << right << ")";
  return Mismatch(new std::string(text.str()));  // NOLINT(modernize-make-unique): C++11.
}

// Programs compare sizes with plain numbers, which as arguments are no longer constants.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-compare"
#define DMLC_DEFINE_COMPARISON(name, op)                       \
  template <class Left, class Right>                           \
  Mismatch name(const Left& left, const Right& right) {        \
    return left op right ? Mismatch() : Describe(left, right); \
  }
DMLC_DEFINE_COMPARISON(Equal, ==)
DMLC_DEFINE_COMPARISON(Unequal, !=)
DMLC_DEFINE_COMPARISON(Less, <)
DMLC_DEFINE_COMPARISON(AtMost, <=)
DMLC_DEFINE_COMPARISON(Greater, >)
DMLC_DEFINE_COMPARISON(AtLeast, >=)
#undef DMLC_DEFINE_COMPARISON
#pragma GCC diagnostic pop

template <class Pointer>
Pointer NotNull(Pointer&& pointer, const char* text, const char* file, int line) {
  if (pointer == nullptr) Throw() & Line(file, line).stream() << "Check notnull: " << text;
  return std::forward<Pointer>(pointer);
}

}  // namespace detail
}  // namespace dmlc

// NOLINTBEGIN(bugprone-macro-parentheses): the caller's << must reach the stream.
#define DMLC_LINE ::dmlc::detail::Line(__FILE__, __LINE__).stream()
#define LOG_INFO ::dmlc::detail::Print() & DMLC_LINE
#define LOG_WARNING LOG_INFO
#define LOG_ERROR LOG_INFO
#define LOG_FATAL ::dmlc::detail::Throw() & DMLC_LINE
#define LOG_QFATAL LOG_FATAL

#define LOG(severity) LOG_##severity
#define LG LOG_INFO
#define VLOG(level) LOG_INFO
#define LOG_EVERY_N(severity, n) LOG_##severity
#define LOG_IF(severity, condition) !(condition) ? (void)0 : LOG_##severity

// A loop that ends by throwing takes no `else` from the caller, as an `if` would.
#define CHECK(condition) \
  while (!(condition)) LOG_FATAL << "Check failed: " #condition ": "
#define DMLC_CHECK_PAIR(name, op, left, right)                                             \
  while (const ::dmlc::detail::Mismatch dmlc_mismatch = ::dmlc::detail::name(left, right)) \
  LOG_FATAL << "Check failed: " #left " " #op " " #right << *dmlc_mismatch << ": "
#define CHECK_EQ(left, right) DMLC_CHECK_PAIR(Equal, ==, left, right)
#define CHECK_NE(left, right) DMLC_CHECK_PAIR(Unequal, !=, left, right)
#define CHECK_LT(left, right) DMLC_CHECK_PAIR(Less, <, left, right)
#define CHECK_LE(left, right) DMLC_CHECK_PAIR(AtMost, <=, left, right)
#define CHECK_GT(left, right) DMLC_CHECK_PAIR(Greater, >, left, right)
#define CHECK_GE(left, right) DMLC_CHECK_PAIR(AtLeast, >=, left, right)
#define CHECK_NOTNULL(pointer) ::dmlc::detail::NotNull((pointer), #pointer, __FILE__, __LINE__)

#ifdef NDEBUG
#define DMLC_IF_DEBUGGING while (false)
#define LOG_DFATAL LOG_ERROR
#else
#define DMLC_IF_DEBUGGING
#define LOG_DFATAL LOG_FATAL
#endif
#define DLOG(severity) DMLC_IF_DEBUGGING LOG_##severity
#define DLOG_IF(severity, condition) DMLC_IF_DEBUGGING LOG_IF(severity, condition)
#define DCHECK(condition) DMLC_IF_DEBUGGING CHECK(condition)
#define DCHECK_EQ(left, right) DMLC_IF_DEBUGGING CHECK_EQ(left, right)
#define DCHECK_NE(left, right) DMLC_IF_DEBUGGING CHECK_NE(left, right)
#define DCHECK_LT(left, right) DMLC_IF_DEBUGGING CHECK_LT(left, right)
#define DCHECK_LE(left, right) DMLC_IF_DEBUGGING CHECK_LE(left, right)
#define DCHECK_GT(left, right) DMLC_IF_DEBUGGING CHECK_GT(left, right)
#define DCHECK_GE(left, right) DMLC_IF_DEBUGGING CHECK_GE(left, right)
// NOLINTEND(bugprone-macro-parentheses)
