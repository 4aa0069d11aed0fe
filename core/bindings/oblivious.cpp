// The primitives on buffers. pyteems/oblivious explains what is wrong with an array; the checks
// here only keep memory safe.
#include <pybind11/native_enum.h>

#include <deque>
#include <vector>

#include "bench/textbook.hpp"
#include "bindings/bindings.hpp"
#include "bindings/interruptible_workers.hpp"
#include "crypto/generator.hpp"
#include "oblivious/scan.hpp"
#include "oblivious/scratch.hpp"
#include "oblivious/table.hpp"
#include "platform/cpu.hpp"
#include "platform/pages.hpp"
#include "platform/thread_pool.hpp"

namespace teems::bindings {
namespace {

using oblivious::Aggregate;
using oblivious::Column;
using oblivious::ColumnType;
using oblivious::Machine;
using oblivious::Rows;
using platform::Pages;

constexpr size_t kMostRows = size_t{1} << 32U;
constexpr size_t kMostThreads = 256;
constexpr unsigned kMostLogRows = 26;
constexpr size_t kPieceBytes = size_t{1} << 23U;

void require(bool condition, const char* fault) {
  if (!condition) throw std::invalid_argument(fault);
}

std::span<SecretWord> words_in(Bytes bytes) {
  require(reinterpret_cast<uintptr_t>(bytes.data()) % alignof(SecretWord) == 0, "unaligned words");
  return {reinterpret_cast<SecretWord*>(bytes.data()), bytes.size() / sizeof(SecretWord)};
}

Bytes bytes_in(Rows rows) { return {rows.data, rows.count * rows.width}; }

void copy(Workers& workers, ConstBytes from, uint8_t* to) {
  workers.for_ranges(from.size(), kPieceBytes, [&](size_t begin, size_t end, size_t) {
    std::memcpy(to + begin, from.data() + begin, end - begin);
  });
}

// What a signal handler's exception does to a call.
enum class Interrupt : uint8_t { waits, spoils_arrays, spoils_copies };

struct Settings {
  size_t count;
  size_t threads;
  Interrupt interrupt;
};

// One call's arrays, each with `count` rows, and what it takes to work on them.
class Call {
 public:
  explicit Call(const Settings& settings) : settings_(settings), simd_(platform::chosen_simd()) {
    require(settings.threads != 0 && settings.threads <= kMostThreads, "too few or many threads");
    require(settings.count <= kMostRows, "too many rows");
  }

  // Rows that the work changes. They hold their bytes only while it runs.
  Rows rows(py::handle array) {
    const Py_buffer& buffer = matrix(array, PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS);
    Rows rows{static_cast<uint8_t*>(buffer.buf), settings_.count,
              static_cast<size_t>(buffer.shape[1])};
    if (settings_.interrupt == Interrupt::spoils_copies) {
      originals_.push_back(bytes_in(rows));
      rows.data = copies_.emplace_back(originals_.back().size()).bytes().data();
    }
    return rows;
  }

  Bytes flags(py::handle array, int access = PyBUF_SIMPLE) {
    const Bytes flags = views_.emplace_back(array, access).bytes();
    require(flags.size() == settings_.count, "there must be one flag for each row");
    return flags;
  }

  Column column(py::handle pair, int access = PyBUF_SIMPLE) {
    const Py_buffer& buffer = matrix(pair[py::int_(0)], access | PyBUF_STRIDES);
    const auto bytes = static_cast<size_t>(buffer.shape[1]);
    require(bytes <= 8 && (bytes & (bytes - 1)) == 0, "a value has 1, 2, 4 or 8 bytes");
    require(bytes == 1 || buffer.strides[1] == 1 || settings_.count == 0, "a value is in pieces");
    return {static_cast<uint8_t*>(buffer.buf), buffer.strides[0], bytes,
            pair[py::int_(1)].cast<ColumnType>()};
  }

  std::vector<Column> columns(const py::list& pairs) {
    require(!pairs.empty(), "there must be a column");
    std::vector<Column> columns;
    for (const py::handle pair : pairs) columns.push_back(column(pair));
    return columns;
  }

  template <class Work>
  void run(size_t scratch_bytes, const Work& work) const {
    without_gil([&] {
      const Pages scratch(scratch_bytes);
      platform::ThreadPool pool(settings_.threads);
      InterruptibleWorkers interruptible(pool);
      Workers& workers =
          settings_.interrupt == Interrupt::waits ? static_cast<Workers&>(pool) : interruptible;
      for (size_t i = 0; i < copies_.size(); i++) {
        copy(workers, originals_[i], copies_[i].bytes().data());
      }
      work(Machine{simd_, &workers, scratch.bytes()});
      for (size_t i = 0; i < copies_.size(); i++) {
        copy(pool, copies_[i].bytes(), originals_[i].data());
      }
    });
  }

 private:
  const Py_buffer& matrix(py::handle array, int access) {
    const Py_buffer& buffer = views_.emplace_back(array, access).buffer();
    require(buffer.ndim == 2 && buffer.itemsize == 1 && buffer.shape[1] != 0 &&
                static_cast<size_t>(buffer.shape[0]) == settings_.count,
            "an array must be a matrix of bytes with the call's number of rows");
    return buffer;
  }

  Settings settings_;
  oblivious::Simd simd_;
  std::deque<View> views_;
  std::vector<Bytes> originals_;
  std::deque<Pages> copies_;
};

// For keys that are already what the networks compare, and so need no copy that is moved as rows.
void sort_words(const Settings& settings, py::handle keys, const py::list& arrays) {
  Call call(settings);
  const auto words = words_in(bytes_in(call.rows(keys)));
  require(words.size() == settings.count, "there must be one key for each row");
  std::vector<Rows> moved;
  for (const py::handle array : arrays) moved.push_back(call.rows(array));
  call.run(oblivious::tape_bytes(settings.count, 1), [&](Machine machine) {
    oblivious::Tape tape{std::exchange(machine.scratch, {})};
    oblivious::sort(machine, {words}, tape);
    for (const Rows& rows : moved) oblivious::replay(machine, tape, rows);
  });
}

void sort(const Settings& settings, const py::list& keys, bool stable, const py::list& arrays) {
  Call call(settings);
  const auto columns = call.columns(keys);
  require(!arrays.empty(), "there must be an array");
  std::vector<Rows> moved;
  for (const py::handle array : arrays) moved.push_back(call.rows(array));
  const auto ties = stable ? oblivious::Ties::in_first_order : oblivious::Ties::in_any_order;
  call.run(oblivious::table_scratch_bytes(settings.count),
           [&](const Machine& machine) { sort_by(machine, columns, ties, moved); });
}

void shuffle(const Settings& settings, py::handle array) {
  Call call(settings);
  const Rows rows = call.rows(array);
  const auto suite = crypto::make_suite(platform::chosen_crypto(), platform::cpu_features());
  crypto::Key seed{};
  if (!platform::NativePlatform().entropy(seed)) throw std::runtime_error("no system entropy");
  crypto::Generator random(*suite, seed);
  call.run(oblivious::shuffle_scratch_bytes(rows.count),
           [&](const Machine& machine) { oblivious::shuffle(machine, rows, random); });
}

uint64_t compact(const Settings& settings, py::handle array, py::handle keep) {
  Call call(settings);
  const Rows rows = call.rows(array);
  const Bytes flags = call.flags(keep);
  SecretWord count = 0;
  call.run(oblivious::compact_scratch_bytes(rows.count),
           [&](const Machine& machine) { count = oblivious::compact(machine, rows, flags); });
  return declassify(count, "the caller asked for the count");
}

void expand(const Settings& settings, py::handle array, py::handle positions) {
  Call call(settings);
  const Rows rows = call.rows(array);
  const View position_view(positions);
  const auto given = words_in(position_view.bytes());
  require(given.size() <= rows.count, "there are more positions than rows");
  call.run(oblivious::compact_scratch_bytes(rows.count), [&](const Machine& machine) {
    const Pages memory(rows.count * sizeof(SecretWord));
    const auto all = words_in(memory.bytes());
    std::fill(std::copy(given.begin(), given.end(), all.begin()), all.end(), oblivious::kNowhere);
    oblivious::expand(machine, rows, all);
  });
}

bool merge(const Settings& settings, const py::list& keys, size_t falling, py::handle array) {
  Call call(settings);
  const Rows rows = call.rows(array);
  const auto columns = call.columns(keys);
  SecretBit sorted{};
  call.run(oblivious::table_scratch_bytes(rows.count),
           [&](const Machine& machine) { sorted = merge_by(machine, columns, falling, rows); });
  return declassify(sorted, "the caller is told of unsorted input");
}

void find_starts(const Settings& settings, const py::list& keys, py::handle starts) {
  Call call(settings);
  const auto columns = call.columns(keys);
  const Bytes found = call.flags(starts, PyBUF_WRITABLE);
  call.run(0, [&](const Machine& machine) { oblivious::find_starts(machine, columns, found); });
}

void scan(const Settings& settings, Aggregate aggregate, py::handle values, py::handle starts,
          py::handle results) {
  Call call(settings);
  const Column from = call.column(values);
  const Column to = call.column(results, PyBUF_WRITABLE);
  const Bytes flags = call.flags(starts);
  call.run(0, [&](const Machine& machine) { scan_column(machine, aggregate, from, flags, to); });
}

void copy_first_rows(const Settings& settings, py::handle array, py::handle starts) {
  Call call(settings);
  const Rows rows = call.rows(array);
  const Bytes flags = call.flags(starts);
  call.run(0, [&](const Machine& machine) {
    // In pieces, for Ctrl-C. Each begins with the last row of the one before.
    const auto piece = [&](size_t begin, size_t end) {
      const size_t first = begin == 0 ? 0 : begin - 1;
      Workers alone;
      oblivious::copy_first_rows({machine.simd, &alone, {}},
                                 {rows.data + first * rows.width, end - first, rows.width},
                                 flags.subspan(first));
    };
    oblivious::in_order(*machine.workers, rows.count, kPieceBytes / rows.width + 1, piece);
  });
}

// The count stays in `kept` and `count`: to make a Python number of it is to branch on it.
void select(const Settings& settings, const py::list& conditions, py::handle array, py::handle kept,
            py::handle count) {
  Call call(settings);
  const Rows rows = call.rows(array);
  const auto columns = call.columns(conditions);
  const Bytes flags = call.flags(kept, PyBUF_WRITABLE);
  const View count_view(count, PyBUF_WRITABLE);
  const auto total = words_in(count_view.bytes());
  require(total.size() == 1, "the count is one word");
  call.run(oblivious::compact_scratch_bytes(rows.count),
           [&](const Machine& machine) { total[0] = select_where(machine, columns, rows, flags); });
}

bool look_up(const Settings& settings, const py::list& keys, py::handle primary, py::handle array) {
  Call call(settings);
  const Rows rows = call.rows(array);
  const auto columns = call.columns(keys);
  const Column flags = call.column(primary);
  SecretBit unique{};
  call.run(oblivious::table_scratch_bytes(rows.count), [&](const Machine& machine) {
    unique = oblivious::look_up(machine, columns, flags, rows);
  });
  return declassify(unique, "the caller is told of a primary key that repeats");
}

template <double (*kTime)(unsigned)>
double time_baseline(unsigned log_rows) {
  require(log_rows <= kMostLogRows, "too many rows");
  return without_gil([&] { return kTime(log_rows); });
}

void bind_choices(py::module_& module) {
  py::native_enum<Interrupt>(module, "Interrupt", "enum.Enum")
      .value("waits", Interrupt::waits)
      .value("spoils_arrays", Interrupt::spoils_arrays)
      .value("spoils_copies", Interrupt::spoils_copies)
      .finalize();
  py::native_enum<ColumnType>(module, "ColumnType", "enum.Enum")
      .value("unsigned_integer", ColumnType::unsigned_integer)
      .value("signed_integer", ColumnType::signed_integer)
      .value("floating", ColumnType::floating)
      .value("time", ColumnType::time)
      .finalize();
  py::native_enum<Aggregate>(module, "Aggregate", "enum.Enum")
      .value("sum", Aggregate::sum)
      .value("count", Aggregate::count)
      .value("min", Aggregate::min)
      .value("max", Aggregate::max)
      .value("first", Aggregate::first)
      .value("last", Aggregate::last)
      .finalize();
}

}  // namespace

void bind_oblivious(py::module_& module) {
  bind_choices(module);
  py::class_<Settings>(module, "Primitives", py::is_final())
      .def(py::init<size_t, size_t, Interrupt>())
      .def("sort_words", sort_words)
      .def("sort", sort)
      .def("shuffle", shuffle)
      .def("compact", compact)
      .def("expand", expand)
      .def("merge", merge)
      .def("find_starts", find_starts)
      .def("scan", scan)
      .def("copy_first_rows", copy_first_rows)
      .def("select", select)
      .def("look_up", look_up);
  module.def("time_textbook_sort", time_baseline<bench::time_textbook_sort>);
  module.def("time_copy", time_baseline<bench::time_copy>);
}

}  // namespace teems::bindings
