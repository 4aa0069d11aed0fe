// The table routines of pyteems.oblivious, on columns of every type.
#include "audit/jobs.hpp"
#include "audit/stepper.hpp"
#include "audit/tracker.hpp"
#include "oblivious/table.hpp"

namespace teems::audit {
namespace {

using namespace oblivious;  // NOLINT(google-build-using-namespace): this file uses all of it.

constexpr size_t kWidth = 40;

class Table {
 public:
  Table(Paths paths, size_t count)
      : secrets_(paths),
        scratch_(table_scratch_bytes(count) / sizeof(Line) + 1),
        values_(count * kWidth),
        labels_(count * sizeof(uint64_t)),
        flags(count),
        machine{paths.simd, &workers_, {scratch_.data()->bytes, scratch_.size() * sizeof(Line)}},
        rows{labels_.data(), count, sizeof(uint64_t)} {}

  Column column(size_t offset, size_t bytes, ColumnType type) {
    return {values_.data() + offset, kWidth, bytes, type};
  }

  // The columns are secret. The rows start public and different, so any taint in them has come
  // from the columns. Few bit patterns, so that keys repeat and values are often missing.
  template <class Work>
  void run(const Work& work) {
    secrets_.random.fill(values_);
    secrets_.random.fill(flags);
    for (uint8_t& byte : values_) byte = static_cast<uint8_t>(0 - (byte & 1U));
    for (uint8_t& flag : flags) flag &= 1U;
    mark_secret(values_.data(), values_.size());
    for (size_t at = 0; at < labels_.size(); at++) labels_[at] = static_cast<uint8_t>(at / 8 + 1);
    {
      const Stepping stepping;
      work();
    }
    tell(is_secret({&labels_[rows.count / 2 * rows.width], 1}) ? "moved" : "untainted", 1);
  }

 private:
  struct alignas(64) Line {
    uint8_t bytes[64];
  };
  Secrets secrets_;
  Workers workers_;
  std::vector<Line> scratch_;
  Buffer values_;
  Buffer labels_;

 public:
  Buffer flags;
  Machine machine;
  Rows rows;
};

}  // namespace

void run_tables(Paths paths, size_t count) {
  Table table(paths, count);
  const Machine& machine = table.machine;
  const Rows rows = table.rows;
  const std::array all{table.column(0, 1, ColumnType::unsigned_integer),
                       table.column(1, 2, ColumnType::signed_integer),
                       table.column(3, 2, ColumnType::floating),
                       table.column(5, 4, ColumnType::floating),
                       table.column(9, 8, ColumnType::floating),
                       table.column(17, 8, ColumnType::time)};

  // Keys of one word, and keys that are too long for two.
  const oblivious::Columns columns(all);
  for (const oblivious::Columns keys : {columns.first(1), columns}) {
    table.run([&] { sort_by(machine, keys, Ties::in_any_order, {&rows, 1}); });
    table.run([&] { sort_by(machine, keys, Ties::in_first_order, {&rows, 1}); });
    table.run([&] { merge_by(machine, keys, count / 3, rows); });
    table.run([&] { look_up(machine, keys, all[1], rows); });
    table.run([&] { select_where(machine, keys, rows, table.flags); });
  }

  for (const Column& values : all) {
    const Column results{rows.data, sizeof(uint64_t), sizeof(uint64_t), values.type};
    for (const Aggregate aggregate : {Aggregate::sum, Aggregate::count, Aggregate::min,
                                      Aggregate::max, Aggregate::first, Aggregate::last}) {
      table.run([&] { scan_column(machine, aggregate, values, table.flags, results); });
    }
  }
}

}  // namespace teems::audit
