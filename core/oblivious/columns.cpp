#include "oblivious/columns.hpp"

#include <cstring>

#include "oblivious/raw.hpp"
#include "oblivious/tiling.hpp"

namespace teems::oblivious {
namespace {

template <class To, class From>
To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <class Word>
uint64_t load_word(const uint8_t* place) {
  Word word;
  std::memcpy(&word, place, sizeof word);
  return word;
}

uint64_t sign_of(const Column& column) { return uint64_t{1} << (column.bits() - 1); }

uint64_t infinity_of(const Column& column) {
  const unsigned fraction_bits = column.bytes == 2 ? 10 : column.bytes == 4 ? 23 : 52;
  return (sign_of(column) - 1) >> fraction_bits << fraction_bits;
}

// The aggregate of a segment so far.
class Accumulator {
 public:
  Accumulator(Aggregate aggregate, const Column& column) : aggregate_(aggregate), column_(column) {}

  void restart_if(SecretBit condition) {
    count_ = select(condition, 0, count_);
    value_ = select(condition, 0, value_);
  }

  void add(SecretWord value) {
    const SecretBit present = !column_.is_missing(value);
    value_ = select(present, joined_with(value), value_);
    count_ = count_ + present.as_word();
  }

  [[nodiscard]] SecretWord result() const {
    if (aggregate_ == Aggregate::count) return count_;
    if (aggregate_ == Aggregate::sum) return value_;
    const uint64_t sign = sign_of(column_);
    return select(nonzero(count_), value_, column_.type == ColumnType::time ? sign : sign - 1);
  }

 private:
  [[nodiscard]] SecretWord joined_with(SecretWord value) const {
    const SecretBit empty = !nonzero(count_);
    switch (aggregate_) {
      case Aggregate::sum:
        return plus(value);
      case Aggregate::min:
        return select(empty | less(column_.ordinal(value), column_.ordinal(value_)), value, value_);
      case Aggregate::max:
        return select(empty | less(column_.ordinal(value_), column_.ordinal(value)), value, value_);
      case Aggregate::first:
        return select(empty, value, value_);
      default:
        return value;
    }
  }

  [[nodiscard]] SecretWord plus(SecretWord value) const {
    if (column_.type == ColumnType::unsigned_integer) return value_ + value;
    const uint64_t sign = sign_of(column_);
    if (column_.type != ColumnType::floating) return value_ + ((value ^ sign) - sign);
    const double number = column_.bytes == sizeof(double)
                              ? same_bits<double>(value.raw())
                              : same_bits<float>(static_cast<uint32_t>(value.raw()));
    return with_carries(same_bits<uint64_t>(same_bits<double>(value_.raw()) + number));
  }

  Aggregate aggregate_;
  Column column_;
  SecretWord value_ = 0;
  SecretWord count_ = 0;
};

}  // namespace

SecretWord Column::load(size_t row) const {
  if (bytes == 8) return load_word<uint64_t>(at(row));
  if (bytes == 4) return load_word<uint32_t>(at(row));
  return bytes == 2 ? load_word<uint16_t>(at(row)) : load_word<uint8_t>(at(row));
}

SecretBit Column::is_missing(SecretWord value) const {
  if (type == ColumnType::floating) return less(infinity_of(*this), value & (sign_of(*this) - 1));
  return type == ColumnType::time ? equal(value, sign_of(*this)) : nonzero(0);
}

SecretWord Column::ordinal(SecretWord value) const {
  const uint64_t sign = sign_of(*this);
  if (type == ColumnType::unsigned_integer) return value;
  if (type == ColumnType::signed_integer) return value ^ sign;
  if (type == ColumnType::time) return (value ^ sign) - 1;
  const SecretWord size = value & (sign - 1);
  return select(is_missing(value), 2 * sign - 1,
                select(nonzero(value & sign), sign - size, sign + size));
}

void find_starts(const Machine& machine, Columns keys, Bytes starts) {
  spread(*machine.workers, starts.size(), kLightGrain, [keys, starts](size_t begin, size_t end) {
    for (size_t i = std::max<size_t>(begin, 1); i < end; i++) {
      SecretWord difference = 0;
      for (const Column& key : keys) {
        difference = difference | (key.ordinal(key.load(i - 1)) ^ key.ordinal(key.load(i)));
      }
      nonzero(difference).as_word().store_low(starts[i]);
    }
  });
  if (!starts.empty()) starts[0] = 1;
}

// On one thread, so that a sum of floats is rounded alike on every machine.
void scan_column(const Machine& machine, Aggregate aggregate, const Column& values,
                 ConstBytes starts, const Column& results) {
  Accumulator accumulator(aggregate, values);
  in_order(*machine.workers, starts.size(), kLightGrain, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++) {
      accumulator.restart_if(nonzero(starts[i]));
      accumulator.add(values.load(i));
      const uint64_t result = accumulator.result().raw();
      std::memcpy(results.at(i), &result, results.bytes);
    }
  });
}

}  // namespace teems::oblivious
