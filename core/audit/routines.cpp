// The oblivious routines by themselves, at sizes that whole epochs would take too long to reach.
#include <algorithm>
#include <numeric>

#include "audit/jobs.hpp"
#include "audit/stepper.hpp"
#include "audit/tracker.hpp"
#include "enclave/plan.hpp"
#include "enclave/wire.hpp"
#include "oblivious/benes.hpp"
#include "oblivious/scan.hpp"
#include "oblivious/switching.hpp"

namespace teems::audit {
namespace {

using namespace oblivious;  // NOLINT(google-build-using-namespace): this file uses all of it.

// Has the work divided as for several threads, and does it all on this one.
class SerialWorkers final : public Workers {
 public:
  explicit SerialWorkers(size_t threads) : threads_(threads) {}
  [[nodiscard]] size_t threads() const override { return threads_; }

 private:
  size_t threads_;
};

class Workspace {
 public:
  Workspace(Paths paths, size_t count, size_t width, size_t threads)
      : secrets(paths),
        workers(threads),
        machine{paths.simd, &workers, take(scratch_bytes(count, width, threads))},
        rows{take(count * width + kOffLine).data() + kOffLine, count, width},
        keys(count) {}

  Bytes take(size_t bytes) {
    std::vector<Line>& block = blocks_.emplace_back(divide_up(bytes, sizeof(Line)) + 1);
    return array_bytes(std::span(block)).first(bytes);
  }
  [[nodiscard]] Bytes row_bytes() const { return {rows.data, rows.count * rows.width}; }
  void draw(std::span<SecretWord> words) { secrets.random.fill(array_bytes(words)); }

 private:
  static constexpr size_t kOffLine = 16;  // As a caller's rows may be. An enclave's are aligned.

  struct alignas(64) Line {
    std::array<uint8_t, 64> bytes;
  };
  std::vector<std::vector<Line>> blocks_;

 public:
  Secrets secrets;
  SerialWorkers workers;
  Machine machine;
  Rows rows;
  std::vector<SecretWord> keys;
};

// The rows start public and different, so any taint in them has come through the switches.
template <class Move>
void move_by_secret(Workspace& workspace, const Move& move) {
  const Bytes rows = workspace.row_bytes();
  for (size_t at = 0; at < rows.size(); at++)
    rows[at] = static_cast<uint8_t>(at / workspace.rows.width);
  {
    const Stepping stepping;
    move();
  }
  const bool tainted = is_secret(rows.subspan(workspace.rows.count / 2 * workspace.rows.width, 1));
  tell(tainted ? "moved" : "untainted", 1);
}

void scan_every_way(Workspace& workspace, std::span<SecretWord> values, ConstBytes starts) {
  const Machine& machine = workspace.machine;
  const Bytes found = workspace.take(values.size());
  for (SecretWord& key : workspace.keys) key = key & 1;
  move_by_secret(workspace, [&] {
    find_starts(machine, {workspace.keys, values}, found);
    find_starts(machine, {workspace.keys}, found);
    for (const Scan kind : {Scan::sum, Scan::min, Scan::max, Scan::copy}) {
      scan(machine, kind, values, found);
      carry_into(kind, values.back(), values, starts);
    }
    copy_first_rows(machine, workspace.rows, starts);
  });
}

void merge_and_expand(Workspace& workspace, size_t run) {
  constexpr auto kKind = Tape::Kind::merge_to_expand;
  const size_t count = workspace.rows.count;
  Tape tape{.switches = workspace.take(tape_bytes(count, run, kKind)), .kind = kKind};
  workspace.draw(workspace.keys);
  move_by_secret(workspace, [&] {
    merge(workspace.machine, {workspace.keys}, run, tape);
    replay_and_expand(workspace.machine, tape, workspace.rows, workspace.keys);
  });
}

// Leaky versions of `shuffle` and of `Waksman::sort`.
void shuffle_with_bias(Workspace& workspace, std::span<uint32_t> order) {
  workspace.draw(workspace.keys);
  for (size_t i = 0; i < order.size(); i++) {
    std::swap(order[i], order[workspace.keys[i].raw() % order.size()]);
  }
}

void look_up_words(Workspace& workspace) {
  std::array<WordBlock, 3> table;
  std::array<uint32_t, 2 * kBlockWords> places;
  std::array<WordBlock, 2> found;
  workspace.secrets.random.fill(writable_bytes_of(table));
  workspace.secrets.random.fill(writable_bytes_of(places));
  for (uint32_t& place : places) place &= 15U;
  const Stepping stepping;
  kernels_for(workspace.machine.simd)
      .look_up(table.data(), table.size(), places.data(), kBlockWords + 1, found.data());
}

void sort_after_shuffle(Workspace& workspace, std::span<uint32_t> order) {
  shuffle(workspace.machine, {array_bytes(std::span(workspace.keys)).data(), order.size(), 8},
          workspace.secrets.random);
  std::stable_sort(order.begin(), order.end(), [&](uint32_t a, uint32_t b) {
    return workspace.keys[a].raw() < workspace.keys[b].raw();
  });
}

}  // namespace

void run_routines(Paths paths, size_t count, size_t width, size_t threads) {
  Workspace workspace(paths, count, width, threads);
  const Machine& machine = workspace.machine;
  std::vector<SecretWord> low(count);
  const Bytes marks = workspace.take(count);
  workspace.secrets.random.fill(marks);

  // Whether the runs are in order does not change which instructions a merge executes.
  for (const size_t runs : {count, size_t{2}, size_t{3}}) {
    if (count % runs != 0) continue;
    Tape tape{workspace.take(tape_bytes(count, count / runs))};
    workspace.draw(workspace.keys);
    workspace.draw(low);
    const Keys keys{workspace.keys, runs == 2 ? std::span(low) : std::span<SecretWord>()};
    move_by_secret(workspace, [&] {
      runs == count ? sort(machine, keys, tape) : merge(machine, keys, count / runs, tape);
      replay(machine, tape, workspace.rows);
      rewind(machine, tape, marks);
    });
    move_by_secret(workspace, [&] { rewind(machine, tape, workspace.rows); });
    if (runs == 3) merge_and_expand(workspace, count / runs - 1);
  }

  for (uint8_t& mark : marks) mark &= 1U;
  scan_every_way(workspace, low, marks);
  look_up_words(workspace);
  move_by_secret(workspace, [&] { compact(machine, workspace.rows, marks); });
  for (size_t i = 0; i < count; i++)
    workspace.keys[i] = i < count / 2 ? 2 * i + marks[i] : kNowhere;
  mark_secret(workspace.keys.data(), count * sizeof(SecretWord));
  move_by_secret(workspace, [&] { expand(machine, workspace.rows, workspace.keys); });
  move_by_secret(workspace, [&] { shuffle(machine, workspace.rows, workspace.secrets.random); });
}

void run_row_sorter(Paths paths, size_t count, size_t width) {
  Workspace workspace(paths, count, width, 1);
  Tape tape{workspace.take(tape_bytes(count, 1))};
  workspace.draw(workspace.keys);
  sort(workspace.machine, {workspace.keys}, tape);
  move_by_secret(workspace, [&] { replay(workspace.machine, tape, workspace.rows); });
}

void run_waksman(Paths paths, size_t count, size_t width, size_t threads) {
  Workspace workspace(paths, count, width, threads);
  Waksman network(count, workspace.take(Waksman::memory_bytes(count)));
  std::vector<uint32_t> order(count);
  workspace.draw(workspace.keys);
  move_by_secret(workspace, [&] {
    network.prepare(workspace.machine, workspace.secrets.random);
    require(network.sort(workspace.machine, workspace.keys, workspace.rows, order),
            "the network was not set");
  });
  expect_public(array_bytes(std::span(order)));
}

void run_wide_solver(Paths paths, size_t count) {
  Workspace workspace(paths, count, 16, 1);
  std::vector<uint32_t> sources(count);
  std::iota(sources.begin(), sources.end(), 0);
  shuffle(workspace.machine, {array_bytes(std::span(sources)).data(), count, sizeof(uint32_t)},
          workspace.secrets.random);
  const Network network = Network::benes(count);
  std::vector<SwitchWord> switches(network.words());
  move_by_secret(workspace, [&] {
    set_benes_switches(workspace.machine, sources, switches, 0);
    move_rows(workspace.machine, network, switches.data(), workspace.rows);
  });
}

void write_orders(Paths paths, std::string_view routine, size_t count, size_t distinct,
                  size_t trials) {
  Workspace workspace(paths, count, sizeof(uint64_t), 1);
  Waksman network(count, workspace.take(Waksman::memory_bytes(count)));
  std::vector<uint32_t> order(count);
  const Bytes bytes = array_bytes(std::span(order));
  for (size_t trial = 0; trial < trials; trial++) {
    std::iota(order.begin(), order.end(), 0);
    for (size_t i = 0; i < count; i++) workspace.keys[i] = (count - i) % distinct;
    if (routine == "waksman") {
      network.prepare(workspace.machine, workspace.secrets.random);
      require(network.sort(workspace.machine, workspace.keys, workspace.rows, order),
              "no network was set");
    } else if (routine == "shuffle") {
      shuffle(workspace.machine, {bytes.data(), count, sizeof(uint32_t)}, workspace.secrets.random);
    } else if (routine == "biased-shuffle") {
      shuffle_with_bias(workspace, order);
    } else {
      require(routine == "ties-by-landing", "no routine has that name");
      sort_after_shuffle(workspace, order);
    }
    std::fwrite(bytes.data(), 1, bytes.size(), stdout);
  }
}

}  // namespace teems::audit
