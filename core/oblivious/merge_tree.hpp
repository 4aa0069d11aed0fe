// The order in which runs are merged, two sequences at a time.
//
// A butterfly of any length sorts keys that fall and then rise. So a node's left half is sorted
// against the node's own direction and its right half along it, down to the runs, of which some
// must be reversed.
#pragma once

#include <algorithm>
#include <array>

#include "oblivious/network.hpp"
#include "oblivious/oblivious.hpp"

namespace teems::oblivious {

class MergeTree {
 public:
  struct Node {
    size_t begin;
    size_t count;
    size_t left_count;  // 0 for a single run.
    bool descending;
    size_t first_word;
  };
  enum class Order : uint8_t { runs_first, root_first };

  // The first run is longer by `lead`, and the last may be shorter.
  MergeTree(size_t count, size_t run, size_t lead = 0) : count_(count), run_(run), lead_(lead) {
    size_t runs = all_runs();
    for (unsigned depth = 0;; depth++, runs = (runs + 1) / 2) {
      if (runs * run <= kSmallNode) small_depth_ = std::min(small_depth_, depth);
      if (runs <= 1) break;
      first_word_[depth] = words_;
      node_words_[depth] = Network::butterfly(start_of(runs)).words();
      words_ += node_words_[depth] << depth;
    }
  }

  [[nodiscard]] size_t words() const { return words_; }

  // Calls visit(machine, node) for every node. Small subtrees get one thread each, and the nodes
  // above them all threads.
  template <class Visit>
  void walk(const Machine& machine, Order order, const Visit& visit) const {
    const Branch root{0, all_runs(), 0, 0, false};
    if (small_depth_ == 0 || small_depth_ == kNoDepth || machine.workers->threads() == 1) {
      return descend(machine, root, kNoDepth, order, visit);
    }
    if (order == Order::root_first) descend(machine, root, small_depth_, order, visit);
    machine.workers->for_each(size_t{1} << small_depth_, [&](size_t path, size_t) {
      Branch branch = root;
      for (unsigned turn = small_depth_; turn-- > 0;) {
        if (branch.runs == 1) return;
        branch = child(branch, (path >> turn) % 2 != 0);
      }
      Workers alone;
      descend({machine.simd, &alone, {}}, branch, kNoDepth, order, visit);
    });
    if (order == Order::runs_first) descend(machine, root, small_depth_, order, visit);
  }

 private:
  static constexpr size_t kSmallNode = 4096;
  static constexpr unsigned kNoDepth = 40;

  struct Branch {
    size_t first_run;
    size_t runs;
    unsigned depth;
    size_t number;  // Among those of its depth.
    bool descending;
  };

  [[nodiscard]] size_t all_runs() const { return (count_ - lead_ + run_ - 1) / run_; }
  [[nodiscard]] size_t start_of(size_t number) const {
    return number == 0 ? 0 : std::min(count_, number * run_ + lead_);
  }

  static Branch child(const Branch& parent, bool right) {
    const size_t left_runs = parent.runs / 2;
    if (right) {
      return {parent.first_run + left_runs, parent.runs - left_runs, parent.depth + 1,
              2 * parent.number + 1, parent.descending};
    }
    return {parent.first_run, left_runs, parent.depth + 1, 2 * parent.number, !parent.descending};
  }

  template <class Visit>
  void descend(const Machine& machine, const Branch& branch, unsigned end_depth, Order order,
               const Visit& visit) const {
    if (branch.depth == end_depth) return;
    const size_t begin = start_of(branch.first_run);
    const Node node{begin, start_of(branch.first_run + branch.runs) - begin,
                    start_of(branch.first_run + branch.runs / 2) - begin, branch.descending,
                    first_word_[branch.depth] + branch.number * node_words_[branch.depth]};
    if (order == Order::root_first) visit(machine, node);
    if (branch.runs > 1) {
      descend(machine, child(branch, false), end_depth, order, visit);
      descend(machine, child(branch, true), end_depth, order, visit);
    }
    if (order == Order::runs_first) visit(machine, node);
  }

  size_t count_;
  size_t run_;
  size_t lead_;
  size_t words_ = 0;
  unsigned small_depth_ = kNoDepth;
  std::array<size_t, kNoDepth> first_word_{};
  std::array<size_t, kNoDepth> node_words_{};
};

}  // namespace teems::oblivious
