#include "channels/board_log.hpp"

#include <algorithm>

#include "oblivious/scan.hpp"

namespace teems {
namespace {

using Holds = StoredPostsHeader::Holds;

constexpr uint16_t kStoredPostsVersion = 1;

bool is_same(const Position& a, const Position& b) {
  return a.incarnation == b.incarnation && a.epoch == b.epoch;
}

// A bank has its client's id, and the spare ones go on from there.
std::optional<size_t> bank_named(const Context& context, const Cells& cells, uint32_t id) {
  const size_t servers = context.plan.params.servers;
  if (id / servers >= cells.banks() || id % servers != context.server) return std::nullopt;
  return id / servers;
}

}  // namespace

BoardLog::BoardLog(Schedule& epoch, const Home& home, const Cells& cells, Rows spare)
    : home_(home),
      cells_(cells),
      spare_(some_rows(spare, 0, cells.bank(0).count + cells.arriving(0).count)),
      sealed_ends_(epoch.keep<Position>(cells.banks())),
      chains_(epoch.take<Chain>(cells.banks())),
      chunk_(epoch.take<uint8_t>(kStoredChunkBytes + crypto::kTagBytes)),
      places_(epoch.take_words(spare_.count)),
      marks_(epoch.take<uint8_t>(spare_.count)),
      tape_(epoch.take_tape(spare_.count)) {}

void BoardLog::extend_chains(const Context& context) const {
  const Position now{home_.restarts().present().id, context.epoch};
  for_each_client(context, 1, [&](size_t local) {
    if (!home_.is_included(local)) return;
    const size_t bank = home_.bank_of(local);
    chains_[bank] = {chains_[bank].end, now};
    sealed_ends_[bank] = now;
  });
}

// The key follows from the header, which names this incarnation and is only put on one plaintext.
void BoardLog::seal(const Context& context, const StoredPostsHeader& header, Rows rows,
                    uint8_t* out) const {
  crypto::Suite& suite = *context.suites[0];
  const crypto::Key key = stored_posts_key(suite, home_.fleet_key(), bytes_of(header));
  copy_out(out, header);
  out += sizeof header;
  for (size_t at = 0; at < rows.count * rows.width; at += kStoredChunkBytes) {
    const size_t size = std::min(kStoredChunkBytes, rows.count * rows.width - at);
    suite.seal(key, nonce_of(0U, at), {}, {rows.data + at, size}, chunk_.data(), &chunk_[size]);
    std::memcpy(out, chunk_.data(), size + crypto::kTagBytes);
    out += size + crypto::kTagBytes;
  }
}

bool BoardLog::open(const Context& context, const StoredPostsHeader& header, const uint8_t* in,
                    Rows rows) const {
  crypto::Suite& suite = *context.suites[0];
  const crypto::Key key = stored_posts_key(suite, home_.fleet_key(), bytes_of(header));
  in += sizeof header;
  for (size_t at = 0; at < rows.count * rows.width; at += kStoredChunkBytes) {
    const size_t size = std::min(kStoredChunkBytes, rows.count * rows.width - at);
    std::memcpy(chunk_.data(), in, size + crypto::kTagBytes);
    if (!suite.open(key, nonce_of(0U, at), {}, chunk_.first(size), rows.data + at, &chunk_[size])) {
      return false;
    }
    in += size + crypto::kTagBytes;
  }
  return true;
}

Status BoardLog::seal_posts(const Context& context, const HostCall& call) const {
  if (call.stage != Stage::storing) return Status::out_of_order;
  const size_t size = BoardLayout(context.plan.params).stored_bytes(cells_.arriving(0).count);
  if (call.out.size() < size) return Status::bad_argument;
  size_t local = call.cursor;
  for (; local < context.home_clients() && size <= call.out.size() - call.written; local++) {
    if (!home_.is_included(local)) continue;
    const size_t bank = home_.bank_of(local);
    seal(context,
         {kStoredPostsVersion, Holds::posts, static_cast<uint32_t>(context.id_of(bank)),
          chains_[bank].previous, chains_[bank].end},
         cells_.arriving(local), &call.out[call.written]);
    call.written += size;
  }
  call.cursor = static_cast<uint32_t>(local);
  return Status::ok;
}

Status BoardLog::seal_cells(const Context& context, const HostCall& call) {
  if (call.stage != Stage::release && call.stage != Stage::ingest) return Status::out_of_order;
  const uint32_t client = call.cursor;
  const auto bank = bank_named(context, cells_, client);
  const size_t size = BoardLayout(context.plan.params).stored_bytes(cells_.bank(0).count);
  if (!bank || call.out.size() < size) return Status::bad_argument;
  const Position unique{home_.restarts().present().id, checkpoints_++};
  seal(context, {kStoredPostsVersion, Holds::cells, client, unique, chains_[*bank].end},
       cells_.bank(*bank), call.out.data());
  call.written = size;
  return Status::ok;
}

Status BoardLog::restore(const Context& context, const HostCall& call) const {
  if (call.stage != Stage::unpinned) return Status::out_of_order;
  const auto bank = bank_named(context, cells_, call.cursor);
  if (!bank) return Status::bad_argument;
  // A new enclave has no fleet key yet, so the host could seal pieces of its own.
  if (home_.restarts().incarnations == 0 && !call.in.empty()) return Status::bad_parcels;
  const Rows cells = cells_.bank(*bank);
  const auto forget = [&] {
    std::memset(cells.data, 0, cells.count * cells.width);
    chains_[*bank] = {};
  };
  // Cells that were never written stay untouched, and so take no memory.
  if (chains_[*bank].end.epoch != 0) forget();
  if (!replay(context, *bank, call.in)) {
    forget();
    return Status::bad_parcels;
  }
  return is_restored(*bank) ? Status::ok : Status::bad_state;
}

bool BoardLog::replay(const Context& context, size_t bank, ConstBytes stored) const {
  const Rows cells = cells_.bank(bank);
  const size_t post_out = cells_.arriving(0).count;
  Position& end = chains_[bank].end;
  size_t staged = 0;
  while (!stored.empty()) {
    if (stored.size() < sizeof(StoredPostsHeader)) return false;
    const auto header = copy_in<StoredPostsHeader>(stored.data());
    const bool is_checkpoint = header.holds == Holds::cells;
    const Rows rows = is_checkpoint ? cells : some_rows(spare_, staged, post_out);
    const size_t size = BoardLayout(context.plan.params).stored_bytes(rows.count);
    if (stored.size() < size || header.client != context.id_of(bank) ||
        !is_same(is_checkpoint ? Position{} : header.previous, end) ||
        !open(context, header, stored.data(), rows)) {
      return false;
    }
    end = header.position;
    stored = stored.subspan(size);
    staged += is_checkpoint ? 0 : post_out;
    if (staged >= cells.count || (staged > 0 && stored.empty())) {
      apply(context, staged, cells);
      staged = 0;
    }
  }
  return true;
}

// A pass over the cells for each epoch would take as long as the fleet ran, so posts are sorted by
// cell, and the last for each is moved to its place.
void BoardLog::apply(const Context& context, size_t posts, Rows cells) const {
  const oblivious::Machine& machine = context.machine;
  const Rows staged = some_rows(spare_, 0, posts);
  const auto cell_of = [&](size_t i) { return load<CellHead>(row_at(spare_, i)).cell(); };
  for (size_t i = 0; i < posts; i++) places_[i] = (cell_of(i) << 32U) | i;
  oblivious::Tape tape = tape_;
  oblivious::sort(machine, {places_.first(posts)}, tape);
  oblivious::replay(machine, tape, staged);
  for (size_t i = 0; i < posts; i++) {
    const SecretWord next = i + 1 < posts ? cell_of(i + 1) : oblivious::kNowhere;
    nonzero(cell_of(i) ^ next).as_word().store_low(marks_[i]);
  }
  const SecretWord kept = oblivious::compact(machine, staged, marks_.first(posts));
  for (size_t i = 0; i < cells.count; i++) {
    const SecretBit real = less(i, kept);
    places_[i] = select(real, cell_of(i), oblivious::kNowhere);
    uint8_t* word = row_at(spare_, i) + offsetof(CellHead, lifetime_length_cell);
    store(word, load<SecretWord>(word) & real.mask());
  }
  oblivious::expand(machine, some_rows(spare_, 0, cells.count), places_.first(cells.count));
  for (size_t i = 0; i < cells.count; i++) {
    oblivious::copy_if(equal(cell_of(i), i), {row_at(spare_, i), cells.width}, row_at(cells, i));
  }
}

bool BoardLog::is_restored(size_t bank) const {
  return declassify(equal_bytes(bytes_of(chains_[bank].end), bytes_of(sealed_ends_[bank])),
                    "the host saw in which epochs each client took part");
}

bool BoardLog::is_restored() const {
  bool all = true;
  for (size_t bank = 0; bank < chains_.size(); bank++) all &= is_restored(bank);
  return all;
}

}  // namespace teems
