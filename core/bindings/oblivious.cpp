// The primitives on buffers. pyteems/oblivious.py explains what is wrong with an array; the checks
// here only keep memory safe.
#include "oblivious/oblivious.hpp"

#include "bindings/bindings.hpp"
#include "crypto/generator.hpp"
#include "oblivious/scratch.hpp"
#include "platform/cpu.hpp"
#include "platform/pages.hpp"
#include "platform/textbook.hpp"
#include "platform/thread_pool.hpp"

namespace teems::bindings {
namespace {

using oblivious::Machine;
using oblivious::Rows;
using platform::Pages;

constexpr size_t kMostRows = size_t{1} << 32U;
constexpr size_t kMostThreads = 256;
constexpr unsigned kMostLogRows = 26;

void require(bool condition, const char* fault) {
  if (!condition) throw std::invalid_argument(fault);
}

std::span<SecretWord> words_in(Bytes bytes) {
  require(reinterpret_cast<uintptr_t>(bytes.data()) % alignof(SecretWord) == 0, "unaligned words");
  return {reinterpret_cast<SecretWord*>(bytes.data()), bytes.size() / sizeof(SecretWord)};
}

// One call's rows, and what it takes to work on them.
class Call {
 public:
  Call(py::handle rows, size_t width, size_t threads)
      : view_(rows, PyBUF_WRITABLE), simd_(platform::chosen_simd()), threads_(threads) {
    require(width != 0 && view_.bytes().size() % width == 0, "the rows are not whole");
    require(threads != 0 && threads <= kMostThreads, "the number of threads is out of range");
    rows_ = {view_.bytes().data(), view_.bytes().size() / width, width};
    require(rows_.count <= kMostRows, "too many rows");
  }

  [[nodiscard]] Rows rows() const { return rows_; }

  template <class Work>
  auto run(size_t scratch_bytes, const Work& work) const {
    return without_gil([&] {
      const Pages scratch(scratch_bytes);
      platform::ThreadPool workers(threads_);
      return work(Machine{simd_, &workers, scratch.bytes()});
    });
  }

 private:
  View view_;
  oblivious::Simd simd_;
  size_t threads_;
  Rows rows_{};
};

void sort(py::handle keys, py::handle rows, size_t width, size_t threads) {
  const Call call(rows, width, threads);
  const View key_view(keys, PyBUF_WRITABLE);
  const auto words = words_in(key_view.bytes());
  require(words.size() == call.rows().count, "there must be one key for each row");
  call.run(oblivious::tape_bytes(words.size(), 1), [&](Machine machine) {
    oblivious::Tape tape{std::exchange(machine.scratch, {})};
    oblivious::sort(machine, {words}, tape);
    oblivious::replay(machine, tape, call.rows());
  });
}

void shuffle(py::handle rows, size_t width, size_t threads) {
  const Call call(rows, width, threads);
  const auto suite = crypto::make_suite(platform::chosen_crypto(), platform::cpu_features());
  crypto::Key seed{};
  if (!platform::NativePlatform().entropy(seed)) throw std::runtime_error("no system entropy");
  crypto::Generator random(*suite, seed);
  call.run(oblivious::shuffle_scratch_bytes(call.rows().count),
           [&](const Machine& machine) { oblivious::shuffle(machine, call.rows(), random); });
}

uint64_t compact(py::handle rows, size_t width, py::handle keep, size_t threads) {
  const Call call(rows, width, threads);
  const View flags(keep);
  require(flags.bytes().size() == call.rows().count, "there must be one flag for each row");
  return call.run(oblivious::compact_scratch_bytes(call.rows().count), [&](const Machine& machine) {
    return declassify(oblivious::compact(machine, call.rows(), flags.bytes()),
                      "the caller asked for the count");
  });
}

void expand(py::handle rows, size_t width, py::handle positions, size_t threads) {
  const Call call(rows, width, threads);
  const View position_view(positions);
  const auto given = words_in(position_view.bytes());
  const size_t count = call.rows().count;
  require(given.size() <= count, "there are more positions than rows");
  call.run(oblivious::compact_scratch_bytes(count), [&](const Machine& machine) {
    const Pages memory(count * sizeof(SecretWord));
    const auto all = words_in(memory.bytes());
    std::fill(std::copy(given.begin(), given.end(), all.begin()), all.end(), oblivious::kNowhere);
    oblivious::expand(machine, call.rows(), all);
  });
}

template <double (*kTime)(unsigned)>
double time_baseline(unsigned log_rows) {
  require(log_rows <= kMostLogRows, "too many rows");
  return without_gil([&] { return kTime(log_rows); });
}

}  // namespace

void bind_oblivious(py::module_& module) {
  module.def("sort", sort);
  module.def("shuffle", shuffle);
  module.def("compact", compact);
  module.def("expand", expand);
  module.def("time_textbook_sort", time_baseline<platform::time_textbook_sort>);
  module.def("time_copy", time_baseline<platform::time_copy>);
}

}  // namespace teems::bindings
