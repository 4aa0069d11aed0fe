// The fleet's sort, scan and way back, against std::sort and a plain loop.
#include "enclave/fleet_sort.hpp"

#include <map>

#include "oblivious_fixture.hpp"

namespace teems {
namespace {

using oblivious::Scan;

constexpr unsigned kSerialBits = 20;

struct Item {
  uint64_t high;
  uint64_t low;  // Ends in a serial number, so that there is one right order.
  uint64_t value;
  uint64_t result;
};

struct Shape {
  uint32_t servers;
  size_t count;
  size_t table;
  uint64_t segments;
};

// Every item's result is its own value, brought along, scanned, and taken back.
FleetSort write_schedule(Schedule& epoch, const Shape& shape, Scan kind) {
  const FleetSort order(epoch, shape.count, shape.table, sizeof(Item));
  order.sort(epoch, "keys");
  order.bring_rows(epoch, "rows");
  epoch.compute([=](const Context& context) {
    const FleetSort::Stretch own = order.sorted(context);
    for (size_t i = 0; i < own.values.size(); i++) {
      own.values[i] = reinterpret_cast<Item*>(row_at(own.rows, i))->value;
    }
  });
  order.scan(epoch, "keys", kind, kSerialBits);
  epoch.compute([=](const Context& context) {
    const FleetSort::Stretch own = order.sorted(context);
    for (size_t i = 0; i < own.values.size(); i++) {
      reinterpret_cast<Item*>(row_at(own.rows, i))->result = own.values[i].raw();
    }
  });
  order.take_back(epoch, "back");
  return order;
}

size_t bytes_for(const Plan& plan, const Shape& shape) {
  Schedule outline(plan, nullptr);
  write_schedule(outline, shape, Scan::sum);
  return outline.working_bytes();
}

struct Node {
  Node(const Plan& plan, const Shape& shape, Scan kind)
      : block(bytes_for(plan, shape)),
        schedule(plan, block.bytes().data()),
        order(write_schedule(schedule, shape, kind)),
        scratch(oblivious::scratch_bytes(schedule.most_rows(), sizeof(Item), 1)) {}

  oblivious::Memory block;
  Schedule schedule;
  FleetSort order;
  oblivious::Memory scratch;
};
using Nodes = std::vector<std::unique_ptr<Node>>;

void carry(const Transfer& transfer, Rows from, Rows to) {
  for (size_t k = 0; from.width != 0 && k < transfer.items; k++) {
    std::memcpy(row_at(to, transfer.to.first + k * transfer.to.step),
                row_at(from, transfer.from.first + k * transfer.from.step), from.width);
  }
}

void run(const Nodes& nodes) {
  oblivious::BackwardWorkers workers(1);
  oblivious::SeededRandom random;
  bool aborted = false;
  for (size_t at = 0; at < nodes[0]->schedule.actions().size(); at++) {
    for (size_t server = 0; server < nodes.size(); server++) {
      Node& node = *nodes[server];
      const Schedule::Action& action = node.schedule.actions()[at];
      const oblivious::Machine machine{oblivious::Simd::portable, &workers, node.scratch.bytes()};
      if (action.computation) {
        action.computation({node.schedule.plan, server, 1, machine, random, aborted});
      }
      for (size_t peer = 0; !action.computation && peer < nodes.size(); peer++) {
        const Round& theirs = nodes[peer]->schedule.actions()[at].round;
        carry(action.round.pattern(server, peer), action.round.from, theirs.to);
        carry(action.round.pattern(server, peer), action.round.second_from, theirs.second_to);
      }
    }
  }
}

void expect_the_plain_scan(const Shape& shape, Scan kind) {
  Plan plan{};
  plan.params.servers = shape.servers;
  Nodes nodes;
  std::mt19937_64 prng(shape.count);
  std::map<std::pair<uint64_t, uint64_t>, std::pair<const Item*, uint64_t>> in_order;
  uint64_t serial = 0;
  const auto put = [&](oblivious::Keys keys, Rows rows, size_t i, uint64_t segment, uint64_t own) {
    const Item item{segment / 2, ((segment % 2) << kSerialBits) | own, prng() % 1000, 0};
    keys.high[i] = item.high;
    keys.low[i] = item.low;
    std::memcpy(row_at(rows, i), &item, sizeof item);
    in_order[{item.high, item.low}] = {reinterpret_cast<Item*>(row_at(rows, i)), item.value};
  };
  for (size_t server = 0; server < shape.servers; server++) {
    const FleetSort& order = nodes.emplace_back(std::make_unique<Node>(plan, shape, kind))->order;
    for (size_t i = 0; i < order.rows().count; i++) {
      put(order.keys(), order.rows(), i, prng() % shape.segments, (1U << 19U) + serial++);
    }
    for (size_t i = 0; i < order.table_rows().count; i++) {
      const size_t number = i * shape.servers + server;
      put(order.table(), order.table_rows(), i, number / 3, number);
    }
  }
  run(nodes);

  std::pair<uint64_t, uint64_t> segment{~uint64_t{0}, 0};
  uint64_t expected = 0;
  for (const auto& [key, entry] : in_order) {
    const auto [item, value] = entry;
    const auto before = std::exchange(segment, {key.first, key.second >> kSerialBits});
    expected = before == segment ? combine(kind, expected, value).raw() : value;
    ASSERT_EQ(std::pair(item->high, item->low), key);
    ASSERT_EQ(item->result, expected);
  }
}

TEST(FleetSort, ScansAndReturnsEveryRow) {
  for (const uint32_t servers : {1, 2, 3, 7}) {
    for (const size_t count : {1, 65, 300}) {
      for (const size_t table : {0, 5, 400}) {
        for (const uint64_t segments : {1, 3, 1000}) {
          const auto kind = static_cast<Scan>((servers + count + table + segments) % 4);
          SCOPED_TRACE(testing::PrintToString(std::tuple(servers, count, table, segments)));
          expect_the_plain_scan({servers, count, table, segments}, kind);
        }
      }
    }
  }
}

}  // namespace
}  // namespace teems
