#include "enclave/fleet_sort.hpp"

namespace teems {

FleetSort::FleetSort(Schedule& epoch, size_t count, size_t table_count, size_t row_bytes)
    : columns_(epoch.plan.params.servers, count, table_count) {
  const size_t room = columns_.items + columns_.edge;
  for (size_t buffer = 0; buffer < (alone() ? 1 : 2); buffer++) {
    keys_[buffer] = {epoch.take_words(room), epoch.take_words(room)};
    rows_[buffer] = epoch.take_rows(room, row_bytes);
  }
  first_tape_ = epoch.take_tape(columns_.dealt);
  table_tape_ = epoch.take_tape(table_count == 0 ? 0 : columns_.items, columns_.dealt);
  shares_tape_ = epoch.take_tape(alone() ? 0 : columns_.dealt, columns_.share());
  pieces_tape_ = epoch.take_tape(alone() ? 0 : columns_.items, columns_.piece());
  edge_tape_ = epoch.take_tape(2 * columns_.edge, columns_.edge);
  values_ = alone() ? epoch.take_words(room) : keys_[1].high;  // Free once the keys are sorted.
  starts_ = epoch.take<uint8_t>(room);
  tails_ = epoch.take<Tail>(columns_.servers);
}

oblivious::Keys FleetSort::keys() const { return some_keys(keys_[0], 0, columns_.dealt); }

oblivious::Keys FleetSort::table() const {
  return some_keys(keys_[joining_buffer()], columns_.dealt, columns_.items - columns_.dealt);
}

Rows FleetSort::table_rows() const {
  return some_rows(rows_[joining_buffer()], columns_.dealt, columns_.items - columns_.dealt);
}

FleetSort::Stretch FleetSort::sorted(const Context& context) const {
  const size_t first = columns_.first_held(context.server);
  const size_t count = columns_.held(context.server);
  return {some_keys(keys_[0], first, count), values_.first(count),
          some_rows(rows_[0], first, count)};
}

void FleetSort::sort(Schedule& epoch, const std::string& name) const {
  merge(epoch, first_tape_, 0);
  if (alone()) return merge(epoch, table_tape_, 0);
  send_keys(epoch, name + "_spread", round_robin(columns_.servers, columns_.share()), 0, 1);
  merge(epoch, shares_tape_, 1);
  merge(epoch, table_tape_, 1);
  send_keys(epoch, name + "_gather", all_to_all(columns_.piece()), 1, 0);
  merge(epoch, pieces_tape_, 0);
  send_keys(epoch, name + "_shift", columns_.pass_edge(), 0, 0);
  epoch.compute([*this](const Context& context) {
    if (columns_.is_last(context.server)) return;
    oblivious::Tape tape = edge_tape_;
    const auto keys = some_keys(keys_[0], columns_.items - columns_.edge, tape.count);
    oblivious::merge(context.machine, keys, tape.run, tape);
  });
}

void FleetSort::bring_rows(Schedule& epoch, const std::string& name) const {
  follow(epoch, Way::there, first_tape_, 0);
  if (alone()) return follow(epoch, Way::there, table_tape_, 0);
  epoch.exchange(name + "_spread",
                 {round_robin(columns_.servers, columns_.share()), rows_[0], rows_[1]});
  follow(epoch, Way::there, shares_tape_, 1);
  follow(epoch, Way::there, table_tape_, 1);
  epoch.exchange(name + "_gather", {all_to_all(columns_.piece()), rows_[1], rows_[0]});
  follow(epoch, Way::there, pieces_tape_, 0);
  epoch.exchange(name + "_shift", {columns_.pass_edge(), rows_[0], rows_[0]});
  follow_edge(epoch, Way::there);
}

void FleetSort::take_back(Schedule& epoch, const std::string& name) const {
  if (!alone()) {
    follow_edge(epoch, Way::back);
    epoch.exchange(name + "_shift", {backwards(columns_.pass_edge()), rows_[0], rows_[0]});
    follow(epoch, Way::back, pieces_tape_, 0);
    epoch.exchange(name + "_gather", {all_to_all(columns_.piece()), rows_[0], rows_[1]});
  }
  follow(epoch, Way::back, table_tape_, joining_buffer());
  if (!alone()) {
    follow(epoch, Way::back, shares_tape_, 1);
    epoch.exchange(name + "_spread", {backwards(round_robin(columns_.servers, columns_.share())),
                                      rows_[1], rows_[0]});
  }
  follow(epoch, Way::back, first_tape_, 0);
}

void FleetSort::scan(Schedule& epoch, const std::string& name, oblivious::Scan kind,
                     unsigned ignored_bits) const {
  const auto differ = [ignored_bits](const Tail& a, const Tail& b) {
    return nonzero((a.high ^ b.high) | ((a.low ^ b.low) >> ignored_bits));
  };
  epoch.compute([*this, kind, differ](const Context& context) {
    const Stretch own = sorted(context);
    const oblivious::Keys keys = own.keys;
    context.for_each(own.values.size() - 1, [keys, differ, starts = starts_](size_t i) {
      differ({keys.high[i], keys.low[i], 0}, {keys.high[i + 1], keys.low[i + 1], 0})
          .as_word()
          .store_low(starts[i + 1]);
    });
    oblivious::scan(context.machine, kind, own.values, starts_);
    tails_[context.server] = {keys.high.back(), keys.low.back(), own.values.back()};
  });
  if (alone()) return;
  epoch.exchange(name + "_look", {to_later_servers, as_rows(tails_), as_rows(tails_)});
  epoch.compute([*this, kind, differ](const Context& context) {
    if (context.server == 0) return;
    // In a sorted order, a stretch that ends as the one before did lies wholly in that segment.
    Tail carry = tails_[0];
    for (const Tail& tail : tails_.subspan(1, context.server - 1)) {
      carry = {tail.high, tail.low,
               select(differ(carry, tail), tail.value, combine(kind, carry.value, tail.value))};
    }
    const Stretch own = sorted(context);
    differ(carry, {own.keys.high[0], own.keys.low[0], 0}).as_word().store_low(starts_[0]);
    oblivious::carry_into(kind, carry.value, own.values, starts_);
  });
}

void FleetSort::merge(Schedule& epoch, oblivious::Tape tape, size_t buffer) const {
  if (tape.count == 0) return;
  epoch.compute([tape, keys = some_keys(keys_[buffer], 0, tape.count)](const Context& context) {
    oblivious::Tape recording = tape;
    oblivious::merge(context.machine, keys, tape.run, recording);
  });
}

void FleetSort::follow_tape(const oblivious::Machine& machine, Way way, const oblivious::Tape& tape,
                            Rows rows) {
  const auto follow = [&](auto items) {
    if (way == Way::there) return oblivious::replay(machine, tape, items);
    oblivious::rewind(machine, tape, items);
  };
  // Words go through the key kernels, which move several with each instruction.
  if (rows.width != sizeof(SecretWord)) return follow(rows);
  follow(std::span(reinterpret_cast<SecretWord*>(rows.data), rows.count));
}

void FleetSort::follow(Schedule& epoch, Way way, oblivious::Tape tape, size_t buffer) const {
  if (tape.count == 0) return;
  epoch.compute([=, rows = some_rows(rows_[buffer], 0, tape.count)](const Context& context) {
    follow_tape(context.machine, way, tape, rows);
  });
}

void FleetSort::follow_edge(Schedule& epoch, Way way) const {
  epoch.compute([*this, way](const Context& context) {
    if (columns_.is_last(context.server)) return;
    follow_tape(context.machine, way, edge_tape_,
                some_rows(rows_[0], columns_.items - columns_.edge, edge_tape_.count));
  });
}

void FleetSort::send_keys(Schedule& epoch, std::string name, Pattern pattern, size_t from,
                          size_t to) const {
  epoch.exchange(std::move(name),
                 {std::move(pattern), as_rows(keys_[from].high), as_rows(keys_[to].high),
                  as_rows(keys_[from].low), as_rows(keys_[to].low)});
}

}  // namespace teems
