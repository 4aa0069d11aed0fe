// Step 2: picks at most id_in of the ID messages to each receiver, uniformly. A column sort of
// (id, tag, draw) across the servers lines them up behind an item with the receiver's true tag, and
// the verdicts retrace its switches. A message with no such item before it displaces nothing.
//
// In the last step of the sort each server passes the first half of its column to the one before.
// That half need not come back, as a rank can be read wherever the items are in order.
#include "enclave/row.hpp"
#include "enclave/steps.hpp"

namespace teems {
namespace {

size_t piece(const Plan& plan) { return plan.column_items / plan.params.servers; }
size_t half(const Plan& plan) { return plan.column_items / 2; }

Transfer deal_pieces(const Plan& plan, size_t sender, size_t receiver) {
  return {piece(plan), {receiver, plan.params.servers}, {sender * piece(plan)}};
}
Transfer collect_pieces(const Plan& plan, size_t sender, size_t receiver) {
  return {piece(plan), {receiver * piece(plan)}, {sender, plan.params.servers}};
}
Transfer swap_pieces(const Plan& plan, size_t sender, size_t receiver) {
  return {piece(plan), {receiver * piece(plan)}, {sender * piece(plan)}};
}
Transfer pass_half_back(const Plan& plan, size_t sender, size_t receiver) {
  return {receiver + 1 == sender ? half(plan) : 0, {0}, {plan.column_items}};
}
Transfer return_half(const Plan& plan, size_t sender, size_t receiver) {
  return {sender + 1 == receiver ? half(plan) : 0, {plan.column_items}, {0}};
}
Transfer show_last(const Plan& plan, size_t sender, size_t receiver) {
  const size_t items = plan.params.id_in;
  return {sender + 1 == receiver ? items : 0, {3 * half(plan) - items}, {0}};
}

using Pattern = decltype(Round::transfer);

Round of_keys(Pattern pattern, oblivious::Keys from, oblivious::Keys to) {
  return {.transfer = pattern,
          .item_bytes = sizeof(SecretWord),
          .source = {array_bytes(from.high).data(), array_bytes(from.low).data()},
          .target = {array_bytes(to.high).data(), array_bytes(to.low).data()}};
}

Round of_verdicts(Pattern pattern, Bytes from, Bytes to) {
  return {.transfer = pattern, .source = {from.data()}, .target = {to.data()}};
}

oblivious::Keys column_at(const Server& server, size_t buffer, size_t first) {
  const oblivious::Keys& keys = server.memory.admission.columns[buffer];
  const size_t items = server.plan.column_items;
  return {keys.high.subspan(first, items), keys.low.subspan(first, items)};
}

void rewind(Server& server, size_t tape, size_t buffer, size_t first) {
  const Admission& admission = server.memory.admission;
  oblivious::rewind(server.machine, admission.tapes[tape],
                    admission.verdicts[buffer].subspan(first, server.plan.column_items));
}

bool is_last(const Server& server) { return server.index + 1 == server.params.servers; }

constexpr unsigned kDrawBits = 53;
constexpr uint64_t kDraw = (uint64_t{1} << kDrawBits) - 1;

// A verdict is how far a message lies behind its receiver's own item, or 0 if that is too far.
// The id_in items before an item are enough to tell.
void judge(Server& server) {
  const Admission& admission = server.memory.admission;
  const size_t limit = server.params.id_in;
  const size_t first = server.index == 0 ? 0 : half(server.plan);
  const size_t end = server.plan.column_items + (is_last(server) ? 0 : half(server.plan));
  server.workers.for_ranges(end - first, kRowGrain, [&](size_t begin, size_t stop, size_t) {
    SecretWord high = 0;
    SecretWord low = 0;
    SecretWord rank = kPadding;
    const auto count = [&](oblivious::Keys keys, size_t i) {
      const SecretBit same = !nonzero((keys.high[i] ^ high) | ((keys.low[i] ^ low) >> kDrawBits));
      high = keys.high[i];
      low = keys.low[i];
      rank = select(same, rank + 1, kPadding) & nonzero(low & kDraw).mask();
    };
    for (size_t i = 0; i < limit; i++) {
      if (begin > 0) count(admission.columns[0], first + begin - limit + i);
      if (begin == 0 && server.index > 0) count(admission.look, i);
    }
    for (size_t i = first + begin; i < first + stop; i++) {
      count(admission.columns[0], i);
      select(less(limit, rank), 0, rank).store_low(admission.verdicts[0][i]);
    }
  });
}

// A receiver's own item has its true tag, and the only draw of zero.
void draw_keys(Server& server, oblivious::Keys column) {
  const std::span draws(reinterpret_cast<SecretWord*>(server.memory.scratch.data()),
                        column.low.size());
  server.random().fill(array_bytes(draws));
  for (size_t i = 0; i < draws.size(); i++) {
    column.low[i] = (column.low[i] & ~kDraw) | (draws[i] & kDraw) | 1;
  }
  const size_t messages = server.home_clients * server.params.id_out;
  for (size_t local = 0; local < server.home_clients; local++) {
    if (server.memory.accounts[local].standing == Standing::free) continue;
    set_addressee(server, messages + local, server.id_of(local),
                  server.memory.credentials[local].tag);
  }
}

}  // namespace

void set_addressee(Server& server, size_t item, SecretWord id, SecretWord tag) {
  const oblivious::Keys& column = server.memory.admission.columns[0];
  column.high[item] = (id << (kDrawBits - 16)) | (tag >> (64 - kDrawBits));
  column.low[item] = tag << kDrawBits;
}

void begin_admission(Server& server) {
  Admission& admission = server.memory.admission;
  const oblivious::Keys column = column_at(server, 0, 0);
  draw_keys(server, column);
  oblivious::sort(server.machine, column, admission.tapes[0]);
  if (server.params.servers == 1) {
    judge(server);
    begin_round(server, Stage::verdict_spread, {});
  } else {
    begin_round(server, Stage::admit_spread, of_keys(deal_pieces, column, admission.columns[1]));
  }
}

void continue_admission(Server& server) {
  auto& [columns, verdicts, look, tapes] = server.memory.admission;
  const Plan& plan = server.plan;
  switch (server.stage) {
    case Stage::admit_spread:
      oblivious::merge(server.machine, column_at(server, 1, 0), piece(plan), tapes[1]);
      begin_round(server, Stage::admit_gather, of_keys(swap_pieces, columns[1], columns[0]));
      break;
    case Stage::admit_gather:
      oblivious::merge(server.machine, column_at(server, 0, 0), piece(plan), tapes[2]);
      begin_round(server, Stage::admit_shift, of_keys(pass_half_back, columns[0], columns[0]));
      break;
    case Stage::admit_shift:
      if (!is_last(server)) {
        oblivious::merge(server.machine, column_at(server, 0, half(plan)), half(plan), tapes[3]);
      }
      begin_round(server, Stage::admit_look, of_keys(show_last, columns[0], look));
      break;
    case Stage::admit_look:
      judge(server);
      if (!is_last(server)) rewind(server, 3, 0, half(plan));
      begin_round(server, Stage::verdict_shift, of_verdicts(return_half, verdicts[0], verdicts[0]));
      break;
    case Stage::verdict_shift:
      rewind(server, 2, 0, 0);
      begin_round(server, Stage::verdict_gather,
                  of_verdicts(swap_pieces, verdicts[0], verdicts[1]));
      break;
    default:
      rewind(server, 1, 1, 0);
      begin_round(server, Stage::verdict_spread,
                  of_verdicts(collect_pieces, verdicts[1], verdicts[0]));
  }
}

void apply_verdicts(Server& server) {
  const Params& params = server.params;
  rewind(server, 0, 0, 0);
  const Bytes verdicts = server.memory.admission.verdicts[0];
  server.workers.for_ranges(server.home_clients, kRowGrain, [&](size_t begin, size_t end, size_t) {
    for (size_t local = begin; local < end; local++) {
      for (size_t i = 0; i < params.id_out; i++) {
        const size_t number = local * server.plan.out_slots + params.token_out + i;
        const SecretWord verdict = verdicts[local * params.id_out + i];
        SecretWord& route = server.memory.routes[number];
        route = select(nonzero(verdict) & is_real(route), route + ((verdict - 1) << kSenderBits),
                       kPadding);
        store(server.row(0, number), route);
      }
    }
  });
}

}  // namespace teems
