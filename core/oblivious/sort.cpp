// Sorting and merging keys, and repeating or undoing their moves on other data.
#include <algorithm>

#include "oblivious/merge_tree.hpp"
#include "oblivious/raw.hpp"
#include "oblivious/switching.hpp"
#include "oblivious/tiling.hpp"

namespace teems::oblivious {
namespace {

using Node = MergeTree::Node;
using Order = MergeTree::Order;

// Merges of shorter runs would not fill the kernels' vectors, so a full sort is faster.
bool sorts_afresh(const Tape& tape) { return tape.kind == Tape::Kind::merge && tape.run < 64; }

void complement(const Machine& machine, std::span<SecretWord> words) {
  spread(*machine.workers, words.size(), 4 * kLightGrain, [&](size_t begin, size_t end) {
    for (SecretWord& word : words.subspan(begin, end - begin)) word = word ^ ~uint64_t{0};
  });
}

void reverse(const Machine& machine, std::span<SecretWord> words) {
  spread(*machine.workers, words.size() / 2, 2 * kLightGrain, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++) std::swap(words[i], words[words.size() - 1 - i]);
  });
}

void reverse(const Machine& machine, Rows rows) {
  const auto exchange = kernels_for(machine.simd).exchange;
  const size_t grain = 8 * kLightGrain / rows.width + 1;
  spread(*machine.workers, rows.count / 2, grain, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++) {
      exchange(rows.data + i * rows.width, rows.data + (rows.count - 1 - i) * rows.width,
               rows.width);
    }
  });
}

// The keys of a descending node are kept complemented, so that every comparison ascends.
void merge_node(const Machine& machine, const Node& node, Keys all, SwitchWord* switches) {
  const Keys keys{all.high.subspan(node.begin, node.count),
                  all.low.empty() ? all.low : all.low.subspan(node.begin, node.count)};
  for (const std::span<SecretWord> words : {keys.high, keys.low}) {
    if (words.empty()) continue;
    if (node.left_count != 0) {
      complement(machine, words.first(node.left_count));
    } else if (node.descending) {
      reverse(machine, words);
      complement(machine, words);
    }
  }
  if (node.left_count == 0) return;
  move_keys(machine, Network::butterfly(node.count), Rule::order, keys, switches + node.first_word);
}

void move(const Machine& machine, const Network& network, SwitchWord* switches, Rows rows) {
  move_rows(machine, network, switches, rows);
}
void move(const Machine& machine, const Network& network, SwitchWord* switches,
          std::span<SecretWord> words) {
  move_keys(machine, network, Rule::follow, {words}, switches);
}

Rows part_of(Rows rows, size_t first, size_t count) {
  return {rows.data + first * rows.width, count, rows.width};
}
std::span<SecretWord> part_of(std::span<SecretWord> words, size_t first, size_t count) {
  return words.subspan(first, count);
}

// Takes rows or words through the tape's switches: backwards if the root comes first.
template <class Items>
void follow(const Machine& machine, const Tape& tape, Items items, Order order) {
  const auto through = [&](const Machine& part, const Network& network, size_t word, Items own) {
    if (order == Order::runs_first) return move(part, network, switches_of(tape) + word, own);
    move(part, network.reversed(), switches_of(tape) + word, own);
  };
  if (sorts_afresh(tape)) {
    return through(machine, Network::sorter(tape.count), 0, part_of(items, 0, tape.count));
  }
  MergeTree(tape.count, tape.run).walk(machine, order, [&](const Machine& part, const Node& node) {
    const Items own = part_of(items, node.begin, node.count);
    if (node.left_count != 0) {
      through(part, Network::butterfly(node.count), node.first_word, own);
    } else if (node.descending && tape.kind != Tape::Kind::loose_split) {
      reverse(part, own);
    }
  });
}

}  // namespace

size_t tape_bytes(size_t count, size_t run, Tape::Kind kind) {
  return BumpAllocator::bytes_for<SwitchWord>(sorts_afresh({{}, count, run, kind})
                                                  ? Network::sorter(count).words()
                                                  : MergeTree(count, run).words());
}

void sort(const Machine& machine, Keys keys, Tape& tape) { merge(machine, keys, 1, tape); }

void merge(const Machine& machine, Keys keys, size_t run, Tape& tape) {
  tape.count = keys.high.size();
  tape.run = run;
  if (sorts_afresh(tape)) {
    return move_keys(machine, Network::sorter(tape.count), Rule::order, keys, switches_of(tape));
  }
  const auto record = [&](const Machine& part, const Node& node) {
    merge_node(part, node, keys, switches_of(tape));
  };
  MergeTree(tape.count, run).walk(machine, Order::runs_first, record);
}

void replay(const Machine& machine, const Tape& tape, Rows rows) {
  follow(machine, tape, rows, Order::runs_first);
}

void rewind(const Machine& machine, const Tape& tape, Rows rows) {
  if (rows.width == 1) return rewind(machine, tape, Bytes(rows.data, rows.count));
  follow(machine, tape, rows, Order::root_first);
}

void replay(const Machine& machine, const Tape& tape, std::span<SecretWord> words) {
  follow(machine, tape, words, Order::runs_first);
}

void rewind(const Machine& machine, const Tape& tape, std::span<SecretWord> words) {
  follow(machine, tape, words, Order::root_first);
}

// As words, the bytes go through the key kernels, which set many switches with each instruction.
void rewind(const Machine& machine, const Tape& tape, Bytes values) {
  const auto words = BumpAllocator(machine.scratch).take<SecretWord>(tape.count);
  spread(*machine.workers, tape.count, 2 * kLightGrain, [&](size_t begin, size_t end) {
    std::copy(values.data() + begin, values.data() + end, words.data() + begin);
  });
  rewind(machine, tape, words);
  spread(*machine.workers, tape.count, 2 * kLightGrain, [&](size_t begin, size_t end) {
    std::transform(words.data() + begin, words.data() + end, values.data() + begin,
                   [](SecretWord word) { return static_cast<uint8_t>(word.raw()); });
  });
}

}  // namespace teems::oblivious
