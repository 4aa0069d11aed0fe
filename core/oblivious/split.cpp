// Splitting: the tree of a merge, met from its root.
//
// A butterfly merges a falling and a rising sequence however they interleave. Backwards it
// therefore parts any two classes, the first into falling order and the second into rising. It has
// one path between any two places, so the items' destinations alone set its switches.
#include "oblivious/merge_tree.hpp"
#include "oblivious/switching.hpp"

namespace teems::oblivious {
namespace {

// While it is routed, a key has its run above its path.
constexpr unsigned kPathBits = 32;

SecretWord run_of(SecretWord key) { return key >> kPathBits; }
SecretWord is_free(SecretWord key) { return key >> 63U; }

// If either side has too many, all stay: paths that meet could take a key past the end.
void set_paths(std::span<SecretWord> keys, size_t left_count, size_t first_right_run) {
  const auto is_left = [=](SecretWord key) { return (run_of(key) - first_right_run) >> 63U; };
  SecretWord room = left_count;
  SecretWord free = 0;
  for (const SecretWord key : keys) {
    room = room - is_left(key);
    free = free + is_free(key);
  }
  const SecretWord path_mask = (!less(free, room)).mask() >> kPathBits;
  SecretWord gone_left = 0;
  for (size_t i = 0; i < keys.size(); i++) {
    const SecretWord fills = is_free(keys[i]) & ((0 - room) >> 63U);
    const SecretWord goes_left = is_left(keys[i]) | fills;
    room = room - fills;
    gone_left = gone_left + goes_left;
    const SecretWord place = left_count - gone_left + (i & (goes_left - 1));
    keys[i] = (run_of(keys[i]) << kPathBits) | ((place ^ i) & path_mask);
  }
}

}  // namespace

SecretBit split(const Machine& machine, std::span<SecretWord> runs, const Tape& tape) {
  for (SecretWord& run : runs) run = run << kPathBits;
  const auto part = [&](const Machine& own, const MergeTree::Node& node) {
    if (node.left_count == 0) return;
    const auto keys = runs.subspan(node.begin, node.count);
    set_paths(keys, node.left_count, (node.begin + node.left_count) / tape.run);
    move_keys(own, Network::butterfly(node.count).reversed(), Rule::route, {keys},
              switches_of(tape) + node.first_word);
  };
  MergeTree(tape.count, tape.run).walk(machine, MergeTree::Order::root_first, part);

  SecretWord misplaced = 0;
  for (size_t first = 0, run = 0; first < tape.count; first += tape.run, run++) {
    for (const SecretWord key : runs.subspan(first, std::min(tape.run, tape.count - first))) {
      misplaced = misplaced | ((run_of(key) ^ run) & (is_free(key) - 1));
    }
  }
  return !nonzero(misplaced);
}

}  // namespace teems::oblivious
