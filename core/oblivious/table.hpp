// Sorting, merging, selecting and looking up rows by typed keys of any length. Keys are ordered by
// their first column, then by the next, and may lie inside the rows. Each routine reveals only the
// number and width of the rows, and the columns' types and places.
#pragma once

#include "oblivious/columns.hpp"

namespace teems::oblivious {

// Enough scratch memory for every routine here.
size_t table_scratch_bytes(size_t count);

enum class Ties : uint8_t { in_any_order, in_first_order };

// Brings each of the arrays, which are equally long and at least one, into the order of the keys.
void sort_by(const Machine& machine, Columns keys, Ties ties, std::span<const Rows> arrays);

// Merges the first `falling` rows, which are a sorted table reversed, with the sorted rest. Among
// equal keys the first table comes first. Returns whether both were sorted.
SecretBit merge_by(const Machine& machine, Columns keys, size_t falling, Rows rows);

// Moves the rows in which no condition is zero to the front, in order, and clears the others.
// Writes to `kept` 1 for each place that holds such a row, and else 0. Returns how many.
SecretWord select_where(const Machine& machine, Columns conditions, Rows rows, Bytes kept);

// Overwrites each row with the first row that has its key. Returns whether that left alone every
// row in which `primary` is not zero.
SecretBit look_up(const Machine& machine, Columns keys, const Column& primary, Rows rows);

}  // namespace teems::oblivious
