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

// An expansion numbers its rows from the last. So does the merge before it, whose keys are
// therefore reversed, and complemented to ascend again.
bool is_mirrored(const Tape& tape) { return tape.kind == Tape::Kind::merge_to_expand; }

// Merges of shorter runs would not fill the kernels' vectors, so a full sort is faster.
bool sorts_afresh(const Tape& tape) {
  return (tape.kind == Tape::Kind::merge || is_mirrored(tape)) && tape.run < 64;
}

MergeTree tree_of(const Tape& tape) {
  return {tape.count, tape.run, is_mirrored(tape) ? tape.count % tape.run : 0};
}

size_t merge_words(const Tape& tape) {
  return sorts_afresh(tape) ? Network::sorter(tape.count).words() : tree_of(tape).words();
}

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

void mirror(const Machine& machine, Keys keys) {
  for (const std::span<SecretWord> words : {keys.high, keys.low}) {
    reverse(machine, words);
    complement(machine, words);
  }
}

// The keys of a descending node are kept complemented, so that every comparison ascends.
void merge_node(const Machine& machine, const Node& node, Keys all, SwitchWord* switches) {
  const Keys keys{all.high.subspan(node.begin, node.count),
                  all.low.empty() ? all.low : all.low.subspan(node.begin, node.count)};
  if (node.left_count == 0) {
    if (node.descending) mirror(machine, keys);
    return;
  }
  complement(machine, keys.high.first(node.left_count));
  if (!keys.low.empty()) complement(machine, keys.low.first(node.left_count));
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
  tree_of(tape).walk(machine, order, [&](const Machine& part, const Node& node) {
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
  const Tape tape{{}, count, run, kind};
  return BumpAllocator::bytes_for<SwitchWord>(
      merge_words(tape) + (is_mirrored(tape) ? Network::butterfly(count).words() : 0));
}

void sort(const Machine& machine, Keys keys, Tape& tape) { merge(machine, keys, 1, tape); }

void merge(const Machine& machine, Keys keys, size_t run, Tape& tape) {
  tape.count = keys.high.size();
  tape.run = run;
  if (is_mirrored(tape)) mirror(machine, keys);
  if (sorts_afresh(tape)) {
    move_keys(machine, Network::sorter(tape.count), Rule::order, keys, switches_of(tape));
  } else {
    tree_of(tape).walk(machine, Order::runs_first, [&](const Machine& part, const Node& node) {
      merge_node(part, node, keys, switches_of(tape));
    });
  }
  if (is_mirrored(tape)) mirror(machine, keys);
}

void replay_and_expand(const Machine& machine, const Tape& tape, Rows rows,
                       std::span<SecretWord> positions) {
  SwitchWord* switches = switches_of(tape);
  const size_t expansion_word = merge_words(tape);
  set_expansion(machine, positions, switches + expansion_word);
  if (sorts_afresh(tape)) {
    return move_rows(machine, Network::sorter(tape.count).then_butterfly(expansion_word), switches,
                     rows, Numbering::from_last_row);
  }
  tree_of(tape).walk(machine, Order::runs_first, [&](const Machine& part, const Node& node) {
    const Rows own = part_of(rows, tape.count - node.begin - node.count, node.count);
    if (node.left_count == 0) {
      if (node.descending) reverse(part, own);
    } else if (node.count < tape.count) {
      move_rows(part, Network::butterfly(node.count), switches + node.first_word, own,
                Numbering::from_last_row);
    }
  });
  // The root's words are the tape's first.
  move_rows(machine, Network::butterfly(tape.count).then_butterfly(expansion_word), switches, rows,
            Numbering::from_last_row);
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
