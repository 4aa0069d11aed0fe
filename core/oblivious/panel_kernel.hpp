// One step of a network on a tile of panels, for instruction sets with eight lanes.
//
// A panel is eight consecutive rows, transposed so that each of its vectors has a piece of row i in
// lane i. One set of masks then serves eight groups over their whole width, and the layers on the
// lowest digit shrink to one permutation of lanes, done in passing. See also wide_panels.hpp.
#pragma once

#include "oblivious/row_kernel.hpp"

namespace teems::oblivious {
namespace {

template <class Lanes>
constexpr size_t kPanelRows = size_t{1} << (Lanes::kDigits * kDigitBits);

TEEMS_INLINE uint8_t* find_panel(const PanelJob& job, size_t index) {
  return index < job.in_place ? find_row(job.panels, index) : job.last_panel;
}

// The words of the groups that start at `row`, `row` + `pitch`… A group whose first row has no
// partner has no word, and counts as straight.
template <size_t kCount>
struct LaneWords {
  TEEMS_INLINE LaneWords(const PanelJob& job, size_t first_word, size_t row, unsigned shift) {
    const SwitchWord* from = job.panels.switches + first_word + group_of(row, shift);
    const size_t pitch = shift == 0 ? kGroupItems : 1;
    const size_t partner = row + (size_t{1} << shift);
    if (partner + (kCount - 1) * pitch < job.rows) [[likely]] {
      __builtin_memcpy(words, from, sizeof words);
      return;
    }
    const volatile SwitchWord* singly = from;  // Or the compiler would load them under a mask.
    for (size_t i = 0; i < kCount; i++) words[i] = partner + i * pitch < job.rows ? singly[i] : 0;
  }
  SwitchWord words[kCount];
};

template <class Lanes, unsigned kItems>
TEEMS_INLINE void switch_lanes(Lanes& switches, typename Lanes::Vector* items, bool upward) {
  const auto act = [&](unsigned a, unsigned b, unsigned bit) __attribute__((always_inline)) {
    switches.swap(bit, items[a], items[b]);
  };
  upward ? for_switches<0, kItems>(act) : for_switches<2, kItems>(act);
  for_switches<1, kItems>(act);
  upward ? for_switches<2, kItems>(act) : for_switches<0, kItems>(act);
}

// For eight consecutive panels: the lane from which each lane is filled by these steps on the
// lowest digit. The lanes' numbers go through the switches as keys would.
template <class Lanes>
TEEMS_INLINE void trace_lanes(const PanelJob& job, size_t first_panel, const Step* steps,
                              size_t step_count, typename Lanes::Vector* sources) {
  if constexpr (Lanes::kDigits > 1) {
    Lanes::trace(job, first_panel, steps, step_count, sources);
  } else {
#pragma GCC unroll 8
    for (unsigned i = 0; i < kGroupItems; i++) sources[i] = Lanes::splat(i);
    for (size_t i = 0; i < step_count; i++) {
      const LaneWords<kGroupItems> groups(job, steps[i].first_word, first_panel * kGroupItems, 0);
      Lanes switches(groups.words, 0, kGroupItems);
      switch_lanes<Lanes, kGroupItems>(switches, sources, steps[i].upward);
    }
    Lanes::transpose(sources);
  }
}

// Lists panels of the next tile to prefetch. A panel in use stands in when none is due.
template <size_t kFetches>
TEEMS_INLINE void list_panel_fetches(const PanelJob& job, Lookahead& ahead, uint8_t* in_use,
                                     uint8_t** fetches) {
  for (size_t i = 0; i < kFetches; i++) {
    const size_t index = ahead.tile.base | ahead.offset;
    fetches[i] = in_use;
    if (i * kGroupItems >= ahead.rows_per_batch || index >= job.panels.count) continue;
    fetches[i] = find_panel(job, index);
    ahead.offset = next_subset(ahead.offset, ahead.tile.bits);
    if (ahead.offset == 0) ahead.rows_per_batch = 0;
  }
}

template <class Lanes, unsigned kPanels, bool kUpward, bool kPermute>
void step_panels_by(const PanelJob& job, const Step& step, Tile tile, Lookahead& ahead) {
  using Vector = typename Lanes::Vector;
  constexpr size_t kFetches = fetches_per_group(kPanels);
  const unsigned shift = step.shift;
  const size_t count = job.panels.count;
  const size_t bytes = job.panels.width;
  const size_t others = tile.bits & ~(size_t{kPanels - 1} << shift);
  const size_t backwards = job.panels.stride < 0 ? others : 0;  // Addresses should rise.
  size_t offset = 0;
  do {
    const size_t first = tile.base | (offset ^ backwards);
    offset = next_subset(offset, others);
    if (first + (kPermute ? 0 : size_t{1} << shift) >= count) continue;

    uint8_t* panels[kPanels];
#pragma GCC unroll 8
    for (size_t i = 0; i < kPanels; i++) {
      const size_t index = first + (i << shift);
      panels[i] = find_panel(job, index < count ? index : first);
    }
    uint8_t* fetches[kFetches];
    list_panel_fetches<kFetches>(job, ahead, panels[0], fetches);
    Vector sources[kGroupItems];
    if constexpr (kPermute) {
      trace_lanes<Lanes>(job, first, job.row_steps + step.next_row_step, Lanes::kDigits, sources);
    }
    // With fewer than three layers a step works on parts of a group, each with its own switches.
    const unsigned first_pair = (first >> shift) % kGroupItems / 2;
    const LaneWords<kPanelRows<Lanes>> groups(job, step.first_word, first * kPanelRows<Lanes>,
                                              shift + Lanes::kDigits * kDigitBits);
    Lanes switches(groups.words, first_pair, kPanels);

    for (size_t at = 0; at < bytes; at += sizeof(Vector)) {
#pragma GCC unroll 3
      for (uint8_t* const fetch : fetches) {
        for (size_t line = 0; line < sizeof(Vector); line += 64)
          __builtin_prefetch(fetch + at + line, 0, 2);
      }
      Vector items[kPanels];
#pragma GCC unroll 8
      for (size_t i = 0; i < kPanels; i++) items[i] = Lanes::load(panels[i] + at);
      switch_lanes<Lanes, kPanels>(switches, items, kUpward);
      // The first panel is stored last, because it also stands in for those past the end.
#pragma GCC unroll 8
      for (size_t done = 1; done <= kPanels; done++) {
        const size_t i = kPanels - done;
        Lanes::store(panels[i] + at, kPermute ? Lanes::permute(items[i], sources[i]) : items[i]);
      }
    }
  } while (offset != 0);
}

template <class Lanes, unsigned kPanels>
TEEMS_INLINE void step_panels_of(const PanelJob& job, const Step& step, Tile tile,
                                 Lookahead& ahead) {
  step.upward ? step_panels_by<Lanes, kPanels, true, false>(job, step, tile, ahead)
              : step_panels_by<Lanes, kPanels, false, false>(job, step, tile, ahead);
}

template <class Lanes>
void step_panels(const PanelJob& job, const Step& step, Tile tile, Lookahead& ahead) {
  if (step.shift == 0 && !step.upward) {
    return step_panels_by<Lanes, kGroupItems, false, true>(job, step, tile, ahead);
  }
  tile = occupied_part(tile, job.panels.count);
  const size_t layers = step.layers & (tile.bits >> step.shift);
  if (layers == 1) return step_panels_by<Lanes, 2, false, false>(job, step, tile, ahead);
  if (layers == 3) return step_panels_of<Lanes, 4>(job, step, tile, ahead);
  if (layers == 7) return step_panels_of<Lanes, 8>(job, step, tile, ahead);
}

// Turns rows into a panel and permutes its lanes, or turns it back if `sources` is null.
template <class Lanes>
TEEMS_INLINE void transpose_panel(const PanelJob& job, uint8_t* panel,
                                  const typename Lanes::Vector* sources) {
  using Vector = typename Lanes::Vector;
  const size_t width = job.panels.width / kPanelRows<Lanes>;
  const ptrdiff_t stride = job.panels.stride / static_cast<ptrdiff_t>(kPanelRows<Lanes>);
  uint8_t* const first_row = stride < 0 ? panel + job.panels.width - width : panel;
  if constexpr (Lanes::kDigits > 1) {
    Lanes::transpose_rows(first_row, stride, width, sources);
  } else {
    for (uint8_t* at = first_row; at != first_row + width; at += sizeof(Vector)) {
      Vector items[kGroupItems];
#pragma GCC unroll 8
      for (ptrdiff_t i = 0; i < 8; i++) items[i] = Lanes::load(at + i * stride);
      Lanes::transpose(items);
#pragma GCC unroll 8
      for (ptrdiff_t i = 0; i < 8; i++) {
        Lanes::store(at + i * stride,
                     sources != nullptr ? Lanes::permute(items[i], *sources) : items[i]);
      }
    }
  }
}

template <class Lanes>
void make_panels(const PanelJob& job, const Step* steps, size_t step_count, Tile tile) {
  typename Lanes::Vector sources[kGroupItems];
  size_t traced = ~size_t{0};
  size_t offset = 0;
  do {
    const size_t index = tile.base | offset;
    if (index >= job.panels.count) return;
    if (const size_t first = index & ~(kGroupItems - 1); first != traced) {
      trace_lanes<Lanes>(job, first, steps, step_count, sources);
      traced = first;
    }
    uint8_t* panel = index < job.in_place ? row_at(job.panels, index) : job.last_panel;
    transpose_panel<Lanes>(job, panel, &sources[index % kGroupItems]);
    offset = next_subset(offset, tile.bits);
  } while (offset != 0);
}

template <class Lanes>
void unmake_panels(const PanelJob& job, Tile tile) {
  size_t offset = 0;
  do {
    const size_t index = tile.base | offset;
    if (index >= job.panels.count) return;
    transpose_panel<Lanes>(job, find_panel(job, index), nullptr);
    offset = next_subset(offset, tile.bits);
  } while (offset != 0);
}

template <class Lanes>
constexpr PanelKernels kPanelKernels = {make_panels<Lanes>, step_panels<Lanes>,
                                        unmake_panels<Lanes>};

}  // namespace
}  // namespace teems::oblivious
