// A round as data: which rows each server sends to each, and where they land.
#pragma once

#include <functional>

#include "oblivious/oblivious.hpp"

namespace teems {

using oblivious::Rows;

inline uint8_t* row_at(Rows rows, size_t number) { return rows.data + number * rows.width; }
inline Rows some_rows(Rows rows, size_t first, size_t count) {
  return {row_at(rows, first), count, rows.width};
}
inline oblivious::Keys some_keys(oblivious::Keys keys, size_t first, size_t count) {
  return {keys.high.subspan(first, count), keys.low.subspan(first, count)};
}
template <class T>
Rows as_rows(std::span<T> values) {
  return {reinterpret_cast<uint8_t*>(values.data()), values.size(), sizeof(T)};
}

// Starts a load that a later step needs. The address must be public.
inline void prefetch(const uint8_t* data, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 64) __builtin_prefetch(data + at);
}

// Item k is row first + k * step.
struct Stride {
  size_t first = 0;
  size_t step = 1;
};

struct Transfer {
  size_t items = 0;
  Stride from{};
  Stride to{};
};

// Both ends must get the same answer. The network sees `items`.
using Pattern = std::function<Transfer(size_t sender, size_t receiver)>;

// Like cards: every server gets `share` rows from each, which lie together, in the senders' order.
inline Pattern round_robin(size_t servers, size_t share) {
  return [=](size_t sender, size_t receiver) {
    return Transfer{share, {receiver, servers}, {sender * share}};
  };
}

// Server i gets every server's i-th block of `rows` rows, in the senders' order.
inline Pattern all_to_all(size_t rows) {
  return [=](size_t sender, size_t receiver) {
    return Transfer{rows, {receiver * rows}, {sender * rows}};
  };
}

// Each server has one row, at its own number, which all the others get.
inline Transfer to_all_others(size_t sender, size_t receiver) {
  return {sender == receiver ? 0U : 1U, {sender}, {sender}};
}

// The same, but only the servers after it get it.
inline Transfer to_later_servers(size_t sender, size_t receiver) {
  return {sender < receiver ? 1U : 0U, {sender}, {sender}};
}

// Takes every row back to where the pattern took it from.
inline Pattern backwards(Pattern pattern) {
  return [pattern = std::move(pattern)](size_t sender, size_t receiver) {
    const Transfer there = pattern(receiver, sender);
    return Transfer{there.items, there.to, there.from};
  };
}

// All its rows have one width. What arrives must not overwrite what is yet to leave.
struct Round {
  Pattern pattern{};
  Rows from{};
  Rows to{};
  Rows second_from{};  // These two are for items that lie in two arrays.
  Rows second_to{};
  std::span<const uint32_t> order{};  // If set, row i is read from row order[i]. Reveals: `order`.
  std::span<SecretWord> routes{};     // If set, gets each arriving row's first word.
};

}  // namespace teems
